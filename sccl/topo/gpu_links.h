// What joins each pair of this host's GPUs: NVLink, an NVSwitch, xGMI, or else PCIe.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sccl/topo/pci.h"  // IWYU pragma: export

namespace sccl {

struct GpuLink {
  enum class Kind {
    kNvLink,
    kNvSwitch,
    kXgmi,
    // Over PCIe, from near to far.
    kPcieSwitch,  // Below one root port.
    kHostBridge,
    kPackage,
    kSystem,
  };

  bool operator==(const GpuLink&) const = default;

  Kind kind;
  int nvlinks = 0;                // Side by side.
  uint64_t bytes_per_second = 0;  // Where the driver tells.
};

// Such as "nvlink" or "pcie-switch".
std::string_view NameOf(GpuLink::Kind kind);

// A GPU's end of a link other than PCIe, as its driver reports it.
struct GpuPort {
  GpuLink::Kind kind;
  std::string gpu;   // Bus ids, spelled as in PciDevice.
  std::string peer;  // Empty for a switch.
  uint64_t bytes_per_second = 0;
};

// The best way from one GPU to another. Pure.
GpuLink LinkBetween(const PciDevice& from, const PciDevice& to, std::span<const GpuPort> ports);

// This host's ports, read at the first call. A driver that is absent or refuses has none.
std::span<const GpuPort> GpuPorts();

// The active NVLinks of the NVIDIA GPUs among `devices`. Loads `library` only if there are some.
std::vector<GpuPort> ReadNvLinks(std::span<const PciDevice> devices,
                                 const char* library = "libnvidia-ml.so.1");

std::vector<GpuPort> ReadXgmiLinks(const std::string& sysfs = "/sys");

}  // namespace sccl
