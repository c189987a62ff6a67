// This host's GPUs and NICs, and which CPUs are near each.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sccl/topo/cpu_set.h"  // IWYU pragma: export

namespace sccl {

struct PciDevice {
  enum class Kind { kGpu, kNic };
  static constexpr uint16_t kAmd = 0x1002, kNvidia = 0x10de;

  Kind kind;
  std::string bus_id;  // Such as "0000:3b:00.0".
  uint16_t vendor;
  uint16_t model;
  std::vector<std::string> names;  // The kernel's, such as "ib0" and "mlx5_0".
  std::optional<int> node;         // Its NUMA node. Empty if it is equally near to several.
  CpuSet cpus;                     // The nearest.
  CpuSet package_cpus;             // Those, and the rest of their package.
  // The bridges above it, from its host bridge down. Each has a number of its own.
  std::vector<unsigned> bridges;
};

std::string BusId(unsigned domain, unsigned bus, unsigned device, unsigned function);

// An immutable value, safe to share between threads.
class PciDevices {
 public:
  // This host's, discovered at the first call. That reads every PCI device's registers, so it is
  // kept apart from Machine::Get. If discovery fails there are none.
  static const PciDevices& Get();

  // Another host's, as `lstopo --of xml` prints it.
  static absl::StatusOr<PciDevices> FromXml(const std::string& xml);

  // By bus id.
  std::span<const PciDevice> all() const { return devices_; }

  // 0 if one of `cpus` is among the device's nearest, 1 if one is in its package, else 2. An
  // unknown device and an empty set give 0. `bus_id` may be in either letter case and lack its
  // domain.
  int Distance(std::string_view bus_id, const CpuSet& cpus) const;

 private:
  PciDevices() = default;
  static absl::StatusOr<PciDevices> Load(const std::string* xml);

  std::vector<PciDevice> devices_;
};

// PciDevices::Get().Distance, which discovers nothing where the answer must be 0: on a host with
// one NUMA node, or for an empty argument.
int DistanceToPci(std::string_view bus_id, const CpuSet& cpus);

}  // namespace sccl
