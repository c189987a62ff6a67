// Says who is at fault. Pure functions of all ranks' states, which are indexed by rank.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "sccl/dfx/rank_state.h"

namespace sccl {

// The number of the first remembered call in which two ranks differ.
std::optional<uint64_t> FindMismatch(std::span<const RankState> ranks);

// How call `number` differs, and what each rank asked for, the fewest ranks first.
std::string DescribeMismatch(std::span<const RankState> ranks, uint64_t number);

// What became of `rank`, which has left or died.
std::string DescribeDeparture(std::span<const RankState> ranks, int rank);

// Such as "rank 2 is inside call 7, AllReduce(...)".
std::string DescribePosition(std::span<const RankState> ranks, int rank);

// The call that `waiter` is stuck in, and the ranks that hold it up. Ranks that merely wait too
// are not named, unless their waits form a cycle.
std::string DescribeStall(std::span<const RankState> ranks, int waiter);

// Such as "rank 0, rank 3 and rank 4". A long list is cut.
std::string DescribeRanks(std::span<const int> ranks);

}  // namespace sccl
