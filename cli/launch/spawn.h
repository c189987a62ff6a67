// Starts one rank.
#pragma once

#include <sys/types.h>

#include <csignal>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sccl/topo/cpu_set.h"

namespace sccl::cli {

// Each rank's CPUs: the same number of adjacent cores for all. Empty sets if the ranks do not fit.
std::vector<CpuSet> ShareCores(std::span<const CpuSet> cores, int ranks);

// Returns once `command` is running, bound to `cpus` unless that is empty. It is killed if the
// caller dies. Only rank 0 keeps standard input. NotFound means that there is no such program.
// The calling process must have one thread.
absl::StatusOr<pid_t> SpawnRank(std::vector<std::string> command, int rank, const CpuSet& cpus,
                                const sigset_t& signal_mask);

}  // namespace sccl::cli
