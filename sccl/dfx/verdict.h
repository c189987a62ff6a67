// Turns what a rank has noticed into the communicator's failure. Each function reads the board,
// diagnoses, fails the communicator, and returns the first failure, which may be another rank's.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "sccl/dfx/board.h"

namespace sccl {

// For calls that differ. Waits a moment for ranks that have not reached the call, so that the
// error can list them. `evidence` is the message if the ranks' records do not show the difference.
absl::Status FailOnMismatch(const Board& board, std::string_view evidence);

// For a message from `peer` that is signed `received` where this rank `expected` otherwise.
absl::Status FailOnSignature(const Board& board, int peer, const Signature& expected,
                             const Signature& received);

// For a rank that is gone while others still need it.
absl::Status FailOnDeparture(const Board& board, int rank);

// `communicator` is its id.
absl::Status FailOnTimeout(const Board& board, uint64_t communicator, absl::Duration limit);

}  // namespace sccl
