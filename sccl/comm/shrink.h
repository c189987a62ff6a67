// Communicators of what remains of another, which may have failed.
#pragma once

#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "sccl/comm/communicator.h"

namespace sccl {

// In both, `child` is as for Split, `excluded` has passed CheckRankList, and the result is null on
// an excluded rank.

// Of all other ranks.
absl::StatusOr<std::shared_ptr<Communicator>> Shrink(const Communicator& parent,
                                                     std::span<const int> excluded,
                                                     Blueprint child);

// Of those others that FindSurvivors gives. Each rank tries to create the communicator of the ranks
// that it sees, and starts over when that changes, so they succeed only once they agree.
absl::StatusOr<std::shared_ptr<Communicator>> ShrinkToSurvivors(const Communicator& parent,
                                                                std::span<const int> excluded,
                                                                const Blueprint& child);

}  // namespace sccl
