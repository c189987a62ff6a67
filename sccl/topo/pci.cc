#include "sccl/topo/pci.h"

#include <hwloc.h>

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "sccl/core/status.h"
#include "sccl/debug/log.h"
#include "sccl/topo/hwloc_topology.h"
#include "sccl/topo/machine.h"

namespace sccl {
namespace {

using topo_internal::CpusOf;

std::optional<PciDevice::Kind> KindOf(const hwloc_obj_attr_u::hwloc_pcidev_attr_s& pci) {
  constexpr int kNetwork = 0x02, kDisplay = 0x03, kAccelerator = 0x12;  // Base classes.
  constexpr int kSerialInfiniBand = 0x0c06;
  const int base = pci.class_id >> 8;
  if (base == kNetwork || pci.class_id == kSerialInfiniBand) return PciDevice::Kind::kNic;
  // Other vendors' displays, such as a server's console, are nothing that SCCL can use.
  if ((base == kDisplay || base == kAccelerator) &&
      (pci.vendor_id == PciDevice::kAmd || pci.vendor_id == PciDevice::kNvidia)) {
    return PciDevice::Kind::kGpu;
  }
  return std::nullopt;
}

PciDevice Describe(hwloc_topology* topology, hwloc_obj* object, PciDevice::Kind kind) {
  const auto& pci = object->attr->pcidev;
  PciDevice device{};
  device.kind = kind;
  device.bus_id = BusId(pci.domain, pci.bus, pci.dev, pci.func);
  device.vendor = pci.vendor_id;
  device.model = pci.device_id;
  for (hwloc_obj* child = object->io_first_child; child != nullptr; child = child->next_sibling) {
    if (child->name != nullptr) device.names.emplace_back(child->name);
  }
  hwloc_obj* const place = hwloc_get_non_io_ancestor_obj(topology, object);
  if (hwloc_bitmap_weight(place->nodeset) == 1) device.node = hwloc_bitmap_first(place->nodeset);
  device.cpus = CpusOf(*place);
  hwloc_obj* const package = hwloc_get_ancestor_obj_by_type(topology, HWLOC_OBJ_PACKAGE, place);
  device.package_cpus = package != nullptr ? CpusOf(*package) : device.cpus;
  for (hwloc_obj* above = object->parent; above != place; above = above->parent) {
    device.bridges.insert(device.bridges.begin(), above->logical_index);
  }
  return device;
}

}  // namespace

std::string BusId(unsigned domain, unsigned bus, unsigned device, unsigned function) {
  return absl::StrFormat("%04x:%02x:%02x.%x", domain, bus, device, function);
}

const PciDevices& PciDevices::Get() {
  static const PciDevices* const devices = [] {
    absl::StatusOr<PciDevices> found = Load(nullptr);
    if (found.ok()) return new PciDevices(*std::move(found));
    SCCL_INFO(kLogTopo, "%s; assuming that all devices are equally near", found.status().message());
    return new PciDevices();
  }();
  return *devices;
}

absl::StatusOr<PciDevices> PciDevices::FromXml(const std::string& xml) { return Load(&xml); }

absl::StatusOr<PciDevices> PciDevices::Load(const std::string* xml) {
  const auto prepare = [&](hwloc_topology* topology) {
    hwloc_topology_set_io_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_IMPORTANT);
    if (xml != nullptr && hwloc_topology_set_xmlbuffer(topology, xml->c_str(),
                                                       static_cast<int>(xml->size()) + 1) != 0) {
      return absl::InvalidArgumentError("expected a topology in hwloc's XML");
    }
    return absl::OkStatus();
  };
  SCCL_ASSIGN_OR_RETURN(const topo_internal::Topology topology,
                        topo_internal::LoadTopology(prepare));
  PciDevices found;
  for (hwloc_obj* object = nullptr;
       (object = hwloc_get_next_pcidev(topology.get(), object)) != nullptr;) {
    if (const std::optional<PciDevice::Kind> kind = KindOf(object->attr->pcidev)) {
      found.devices_.push_back(Describe(topology.get(), object, *kind));
    }
  }
  std::ranges::sort(found.devices_, {}, &PciDevice::bus_id);
  return found;
}

int PciDevices::Distance(std::string_view bus_id, const CpuSet& cpus) const {
  std::string wanted = absl::AsciiStrToLower(bus_id);
  if (std::ranges::count(wanted, ':') == 1) wanted.insert(0, "0000:");
  const auto device = std::ranges::find(devices_, wanted, &PciDevice::bus_id);
  if (device == devices_.end() || cpus.empty() || Intersect(cpus, device->cpus)) return 0;
  return Intersect(cpus, device->package_cpus) ? 1 : 2;
}

int DistanceToPci(std::string_view bus_id, const CpuSet& cpus) {
  if (bus_id.empty() || cpus.empty() || Machine::Get().nodes().size() == 1) return 0;
  return PciDevices::Get().Distance(bus_id, cpus);
}

}  // namespace sccl
