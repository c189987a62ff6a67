// The NCCL_* variables, as SCCL's.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace sccl::compat {

// The most that SCCL_GPU_BLOCKS takes.
inline constexpr int kMostGpuBlocks = 256;

struct Translation {
  // SCCL's and libfabric's variables, by name. Where the user has set one, theirs counts.
  std::map<std::string, std::string, std::less<>> variables;
  std::optional<int> blocking;        // Outranks a configuration's field.
  std::vector<std::string> warnings;  // As in NCCL, a value that makes no sense is passed over.
  std::vector<std::string> ignored;   // The names of those that mean nothing to SCCL.
};

// Reads the environment, and does nothing else.
Translation TranslateVariables();

// One of Translation::variables.
std::optional<std::string> DerivedVariable(std::string_view name);

// Once per process: sets libfabric's variables, and if it `announces`, logs who carries the data
// and what became of the variables.
void AdoptVariables(bool announces);

}  // namespace sccl::compat
