#include "sccl/topo/hwloc_topology.h"

#include "sccl/core/status.h"

namespace sccl::topo_internal {
namespace {

// Asks hwloc for no more than is used, since discovery is part of creating a communicator.
void LimitDiscovery(hwloc_topology_t topology) {
  // Peers may be in other cgroups, so CPUs that this process may not use are wanted too.
  hwloc_topology_set_flags(
      topology, HWLOC_TOPOLOGY_FLAG_INCLUDE_DISALLOWED | HWLOC_TOPOLOGY_FLAG_DONT_CHANGE_BINDING |
                    HWLOC_TOPOLOGY_FLAG_NO_DISTANCES | HWLOC_TOPOLOGY_FLAG_NO_MEMATTRS |
                    HWLOC_TOPOLOGY_FLAG_NO_CPUKINDS);
  // The x86 backend moves the calling thread to each CPU in turn.
  hwloc_topology_set_components(topology, HWLOC_TOPOLOGY_COMPONENTS_FLAG_BLACKLIST, "x86");
  hwloc_topology_set_all_types_filter(topology, HWLOC_TYPE_FILTER_KEEP_NONE);
  // Groups give each memory node of a package its own CPUs.
  hwloc_topology_set_type_filter(topology, HWLOC_OBJ_GROUP, HWLOC_TYPE_FILTER_KEEP_STRUCTURE);
  for (const auto type :
       {HWLOC_OBJ_PACKAGE, HWLOC_OBJ_L3CACHE, HWLOC_OBJ_L2CACHE, HWLOC_OBJ_CORE}) {
    hwloc_topology_set_type_filter(topology, type, HWLOC_TYPE_FILTER_KEEP_ALL);
  }
}

}  // namespace

absl::StatusOr<Topology> LoadTopology(absl::FunctionRef<absl::Status(hwloc_topology*)> prepare) {
  hwloc_topology* started;
  if (hwloc_topology_init(&started) != 0) return SystemError("cannot start hwloc");
  Topology topology(started, hwloc_topology_destroy);
  LimitDiscovery(topology.get());
  SCCL_RETURN_IF_ERROR(prepare(topology.get()));
  if (hwloc_topology_load(topology.get()) != 0) {
    return absl::UnavailableError("hwloc found no usable topology");
  }
  return topology;
}

CpuSet CpusOf(const hwloc_obj& object) {
  CpuSet cpus;
  for (int cpu = -1; (cpu = hwloc_bitmap_next(object.cpuset, cpu)) != -1;) cpus.push_back(cpu);
  return cpus;
}

}  // namespace sccl::topo_internal
