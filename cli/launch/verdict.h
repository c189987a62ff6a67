// Tells which rank's failure caused the others'.
#pragma once

#include <span>
#include <string>

namespace sccl::cli {

struct Failure {
  int rank;
  int wait_status;
};

struct Verdict {
  int exit_status;
  std::string message;
};

// `failures` came close together, in the order seen, and there is at least one. Survivors react to
// a death faster than the kernel reports it, but they exit or abort: any other signal is a cause.
Verdict Judge(std::span<const Failure> failures);

// "exited with status 3" or "was killed by signal 9 (Killed)".
std::string DescribeEnd(int wait_status);

}  // namespace sccl::cli
