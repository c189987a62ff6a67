// acc_check: recomputes one rank's result from all ranks' inputs, simply and in wider precision.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "sccl/probe/metrics.h"
#include "sccl/probe/record.h"

namespace sccl::probe {

// What one rank gave to a call.
struct Contribution {
  Elements input;                              // Its blocks without gaps. Empty if it has none.
  std::span<const uint64_t> send_counts = {};  // In a V form whose input is split.
  uint64_t factor = 0;                         // As in Entry.
};

struct Accuracy {
  Judgement judgement;
  Difference difference = {};  // From the exact result, rounded once to the output's type.
  uint64_t beyond_bound = 0;   // Elements whose error rounding cannot explain.
  std::optional<uint64_t> first_beyond_bound = {};
};

// Checks the `output` that a collective gave to `call.rank`. It reads the call's `operation`,
// `rank`, `op` and `root`; `ranks` are in the communicator's order. Data movement, integers, min
// and max must match exactly. The verdict is kSkip if the buffers' sizes do not fit together.
Accuracy CheckAccuracy(const Entry& call, std::span<const Contribution> ranks, Elements output);

}  // namespace sccl::probe
