// Whether this machine is fit to run jobs.
#pragma once

#include <string>
#include <vector>

namespace sccl::cli {

struct Check {
  std::string subject;
  std::string finding;
  std::string advice = {};  // What to change; empty if all is well.
};

// Forks, so call it before any thread is started.
std::vector<Check> CheckMachine();

}  // namespace sccl::cli
