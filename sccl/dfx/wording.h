// Phrases that the diagnoses share.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sccl/dfx/rank_state.h"

namespace sccl::dfx_internal {

// Joins with semicolons. A long list is cut.
std::string JoinClauses(std::vector<std::string> clauses);

// Such as "call 7, AllReduce(...)".
std::string NameCall(const RankState& state, uint64_t number);

// How far a rank has come, such as "inside call 7, AllReduce(...)".
std::string Progress(const RankState& state);

}  // namespace sccl::dfx_internal
