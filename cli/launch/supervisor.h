// The ranks' parent process.
#pragma once

#include <sys/types.h>

#include <csignal>

#include "cli/launch/launch.h"

namespace sccl::cli {

struct Signals {
  sigset_t watched;  // Blocked: SIGCHLD and those to forward.
  sigset_t original_mask;
};

// Queued with a signal that the terminal sent to the whole job, which must not arrive twice.
inline constexpr int kRanksHaveIt = 1;

// Runs the job until its ranks have ended or `launcher`, the parent, has. Then kills whatever is
// left, and returns the job's exit status.
int Supervise(const LaunchOptions& options, const Signals& signals, pid_t launcher);

}  // namespace sccl::cli
