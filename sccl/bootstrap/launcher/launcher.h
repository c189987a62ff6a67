// Finds this process's place in a job from the variables that its launcher set.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"

namespace sccl {

// What `sccl run` gives each rank. Any script may set the first three to act as a launcher, or the
// first two beside SCCL_COMM_ID or SCCL_RANK_TABLE.
inline constexpr char kRankVariable[] = "SCCL_RANK";
inline constexpr char kWorldSizeVariable[] = "SCCL_WORLD_SIZE";
inline constexpr char kJobIdVariable[] = "SCCL_JOB_ID";
inline constexpr char kLauncherPidVariable[] = "SCCL_LAUNCHER_PID";

// The values of Job::launcher.
inline constexpr char kScclRunLauncher[] = "sccl run";
inline constexpr char kTorchrunLauncher[] = "torchrun";
inline constexpr char kOpenMpiLauncher[] = "Open MPI";
inline constexpr char kHydraLauncher[] = "Hydra";
inline constexpr char kSlurmLauncher[] = "Slurm";

struct Job {
  std::string launcher;
  int rank = 0;
  int size = 0;
  // Equal on all ranks of the job. It differs between one-host jobs running at once on this host;
  // between others, only as far as the launcher names them, which MPICH does not. It is no secret,
  // and may be of any length.
  std::string identity;
  int launcher_pid = 0;  // 0 unless the launcher is `sccl run`.
  // False only where the launcher says that all ranks are on this host.
  bool spans_hosts = false;
  // Where rank 0 of a job that spans hosts can listen if there is no noticeboard. Empty and 0 if
  // the launcher names no host.
  std::string meeting_host = {};
  uint16_t meeting_port = 0;
};

// Launchers nest, so all values come from the first one present of: `sccl run`, torchrun, Open MPI,
// Hydra (MPICH and Intel MPI), a Slurm step. Returns nullopt if there is none, and InvalidArgument
// if one of its variables is bad or missing.
absl::StatusOr<std::optional<Job>> DetectJob();

}  // namespace sccl
