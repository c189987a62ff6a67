// Starts the ranks of a job on this host, and sees to it that nothing outlives the job.
//
//   the caller  ->  a supervisor  ->  the ranks  ->  whatever they start
//
// The caller and the supervisor both adopt orphans and watch each other, so that either can be
// killed outright and the other still ends every descendant.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace sccl::cli {

inline constexpr int kMaxRanks = 1024;

struct LaunchOptions {
  int ranks = 0;
  std::vector<std::string> command;
  bool bind = true;
  int grace_seconds = 3;
};

// Returns the job's exit status, as a shell would give it for the rank that failed first. The
// process must have one thread, and should exit afterwards: forwarded signals stay blocked.
absl::StatusOr<int> Launch(const LaunchOptions& options);

}  // namespace sccl::cli
