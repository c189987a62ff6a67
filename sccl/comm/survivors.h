// Who may go on after a failure, as a pure function of what one rank knows.
#pragma once

#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "sccl/dfx/rank_state.h"

namespace sccl {

// The ranks that are present, run and are not in `excluded`, if they are more than half of those
// not proven dead. Two sides of a partition can thus not both have a result.
//
// Otherwise fails with kUnavailable if ranks that are silent could still make up the number, and
// with kAborted if not.
absl::StatusOr<std::vector<int>> FindSurvivors(std::span<const RankState> ranks,
                                               std::span<const int> excluded);

}  // namespace sccl
