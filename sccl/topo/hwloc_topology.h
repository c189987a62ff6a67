// What this folder's users of hwloc share.
#pragma once

#include <hwloc.h>

#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sccl/topo/cpu_set.h"

namespace sccl::topo_internal {

using Topology = std::unique_ptr<hwloc_topology, void (*)(hwloc_topology*)>;

// Discovers packages, memory nodes, caches from L2, cores and CPUs, without touching any thread's
// binding. `prepare` may first ask for more, or name another source than this host.
absl::StatusOr<Topology> LoadTopology(absl::FunctionRef<absl::Status(hwloc_topology*)> prepare);

CpuSet CpusOf(const hwloc_obj& object);

}  // namespace sccl::topo_internal
