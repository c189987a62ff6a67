#include "sccl/topo/gpu_links.h"

#include <algorithm>
#include <array>
#include <iterator>

namespace sccl {
namespace {

using Kind = GpuLink::Kind;

Kind OverPcie(const PciDevice& a, const PciDevice& b) {
  const auto shared = std::ranges::mismatch(a.bridges, b.bridges).in1 - a.bridges.begin();
  if (shared > 0) return shared > 1 ? Kind::kPcieSwitch : Kind::kHostBridge;
  return a.package_cpus == b.package_cpus ? Kind::kPackage : Kind::kSystem;
}

}  // namespace

std::string_view NameOf(Kind kind) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"nvlink", "nvswitch", "xgmi", "pcie-switch",
                                       "pcie-host-bridge", "pcie-package", "pcie-system"});
  return kNames[static_cast<size_t>(kind)];
}

GpuLink LinkBetween(const PciDevice& from, const PciDevice& to, std::span<const GpuPort> ports) {
  int direct = 0, from_to_switch = 0, to_to_switch = 0;
  for (const GpuPort& port : ports) {
    if (port.kind == Kind::kNvSwitch) {
      from_to_switch += port.gpu == from.bus_id;
      to_to_switch += port.gpu == to.bus_id;
    } else if (port.gpu == from.bus_id && port.peer == to.bus_id) {
      if (port.kind == Kind::kXgmi) return {Kind::kXgmi, 0, port.bytes_per_second};
      ++direct;
    }
  }
  // A host's switches form one fabric.
  const int switched = std::min(from_to_switch, to_to_switch);
  if (switched > direct) return {Kind::kNvSwitch, switched};
  return {direct > 0 ? Kind::kNvLink : OverPcie(from, to), direct};
}

std::span<const GpuPort> GpuPorts() {
  static const auto* const ports = [] {
    auto* found = new std::vector<GpuPort>(ReadNvLinks(PciDevices::Get().all()));
    std::ranges::move(ReadXgmiLinks(), std::back_inserter(*found));
    return found;
  }();
  return *ports;
}

}  // namespace sccl
