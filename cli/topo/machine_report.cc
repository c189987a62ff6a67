#include <algorithm>
#include <vector>

#include "absl/strings/str_format.h"
#include "cli/topo/report.h"
#include "sccl/core/status.h"
#include "sccl/topo/gpu_links.h"
#include "sccl/topo/interfaces.h"
#include "sccl/topo/machine.h"
#include "sccl/topo/pci.h"

namespace sccl::cli {
namespace {

Report Parts(const std::vector<Machine::Part>& parts) {
  Report list = Report::array();
  for (const Machine::Part& part : parts) {
    list.push_back({{"number", part.number},
                    {"cores", Machine::Get().Cores(part.cpus).size()},
                    {"cpus", CpuSetText(part.cpus)},
                    {"bytes", NullIfEmpty(part.bytes)}});
  }
  return list;
}

Report Devices(PciDevice::Kind kind) {
  Report list = Report::array();
  for (const PciDevice& device : PciDevices::Get().all()) {
    if (device.kind != kind) continue;
    list.push_back({{"bus_id", device.bus_id},
                    {"model", absl::StrFormat("%04x:%04x", device.vendor, device.model)},
                    {"names", device.names},
                    {"numa_node", device.node ? Report(*device.node) : Report()},
                    {"cpus", CpuSetText(device.cpus)}});
  }
  return list;
}

// One row for each GPU and each way in which it reaches others.
Report GpuLinks() {
  std::vector<PciDevice> gpus;
  for (const PciDevice& device : PciDevices::Get().all()) {
    if (device.kind == PciDevice::Kind::kGpu) gpus.push_back(device);
  }
  Report list = Report::array();
  for (const PciDevice& gpu : gpus) {
    const size_t first = list.size();
    std::vector<GpuLink> ways;
    for (const PciDevice& peer : gpus) {
      if (&peer == &gpu) continue;
      const GpuLink link = LinkBetween(gpu, peer, GpuPorts());
      const size_t way = std::ranges::find(ways, link) - ways.begin();
      if (way == ways.size()) {
        ways.push_back(link);
        list.push_back({{"gpu", gpu.bus_id},
                        {"link", NameOf(link.kind)},
                        {"nvlinks", NullIfEmpty(link.nvlinks)},
                        {"bytes_per_second", NullIfEmpty(link.bytes_per_second)}});
      }
      list[first + way]["peers"].push_back(peer.bus_id);
    }
  }
  return list;
}

}  // namespace

absl::StatusOr<Report> ReportMachine() {
  SCCL_ASSIGN_OR_RETURN(const std::vector<Interface> all, ListInterfaces());
  Report interfaces = Report::array();
  for (const Interface& entry : all) {
    interfaces.push_back({{"name", entry.name},
                          {"address", entry.address.Text()},
                          {"running", entry.running},
                          {"bytes_per_second", NullIfEmpty(entry.bytes_per_second)},
                          {"bus_id", NullIfEmpty(entry.bus_id)}});
  }
  const Machine& machine = Machine::Get();
  return Report{{"summary", machine.Describe()},
                {"packages", Parts(machine.packages())},
                {"numa_nodes", Parts(machine.nodes())},
                {"last_level_caches", Parts(machine.last_level_caches())},
                {"gpus", Devices(PciDevice::Kind::kGpu)},
                {"gpu_links", GpuLinks()},
                {"nics", Devices(PciDevice::Kind::kNic)},
                {"interfaces", interfaces}};
}

}  // namespace sccl::cli
