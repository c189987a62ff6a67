// Runs a dumped call again, with a thread for each rank, on host memory.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/compare/calls.h"
#include "cli/compare/inputs.h"
#include "cli/compare/saved_buffer.h"

namespace sccl::compare {

struct ReplayOptions {
  std::string algorithm;      // As in SCCL_ALGO. Empty is automatic.
  std::string deterministic;  // As SCCL_DETERMINISTIC. Empty leaves it as it is.
};

struct Replayed {
  std::string algorithm;                            // The one that ran.
  std::vector<std::optional<SavedBuffer>> outputs;  // For each member that has one.
};

// InvalidArgument if the library refuses the call or the options, or the dump's sizes do not fit.
absl::StatusOr<Replayed> Replay(const Call& call, const Inputs& inputs,
                                const ReplayOptions& options);

}  // namespace sccl::compare
