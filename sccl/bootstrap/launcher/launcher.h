// Finds this process's place in a job from the variables that its launcher set.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace sccl {

// What `sccl run` gives each rank. Any script may set the first three to act as a launcher.
inline constexpr char kRankVariable[] = "SCCL_RANK";
inline constexpr char kWorldSizeVariable[] = "SCCL_WORLD_SIZE";
inline constexpr char kJobIdVariable[] = "SCCL_JOB_ID";
inline constexpr char kLauncherPidVariable[] = "SCCL_LAUNCHER_PID";

struct Job {
  std::string launcher;  // "sccl run", "torchrun", "Open MPI", "Hydra" or "Slurm".
  int rank = 0;
  int size = 0;
  // Equal on all ranks of the job, and different between jobs running at once on this host. It is
  // no secret, and may be of any length.
  std::string identity;
  int launcher_pid = 0;  // 0 unless the launcher is `sccl run`.
};

// Launchers nest, so all values come from the first one present of: `sccl run`, torchrun, Open MPI,
// Hydra (MPICH and Intel MPI), a Slurm step. Returns nullopt if there is none, InvalidArgument if
// one of its variables is bad or missing, and Unimplemented if the job spans several hosts.
absl::StatusOr<std::optional<Job>> DetectJob();

}  // namespace sccl
