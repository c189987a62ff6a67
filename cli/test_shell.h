// Runs the real command as a user would.
#pragma once

#include <string>

namespace sccl::cli {

struct Outcome {
  int exit_status;
  std::string out;
  std::string err;
};

// Runs a bash script with `sccl` on its path, in an empty directory. `await COMMAND...` repeats a
// command until it succeeds, for at most ten seconds.
Outcome Shell(const std::string& script);

}  // namespace sccl::cli
