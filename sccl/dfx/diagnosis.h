// Says who is at fault. Pure functions of all ranks' states, which are indexed by rank.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "sccl/dfx/finding.h"
#include "sccl/dfx/rank_state.h"

namespace sccl {

struct Diagnosis {
  Finding finding;
  std::string text;  // One short paragraph.
};

// The number of the first remembered call in which two ranks differ.
std::optional<uint64_t> FindMismatch(std::span<const RankState> ranks);

// How call `number` differs, and what each rank asked for, the fewest ranks first. The culprits are
// those outside the largest party, or all if there is a tie.
Diagnosis DiagnoseMismatch(std::span<const RankState> ranks, uint64_t number);

// What became of `rank`, which has left or died.
Diagnosis DiagnoseDeparture(std::span<const RankState> ranks, int rank);
inline std::string DescribeDeparture(std::span<const RankState> ranks, int rank) {
  return DiagnoseDeparture(ranks, rank).text;
}

// The call that `waiter` is stuck in, and the ranks that hold it up. Ranks that merely wait too,
// here or in another communicator, are not blamed unless their waits form a cycle.
// `communicator` is the id by which detours know this one.
Diagnosis DiagnoseStall(std::span<const RankState> ranks, int waiter, uint64_t communicator = 0);

// The same, for the other communicators that `waiter` leaves unattended meanwhile.
Detour ExplainWait(std::span<const RankState> ranks, int waiter, uint64_t communicator,
                   std::string_view name);

// Whatever is wrong, with no symptom to start from. Waits under a tenth of a second are ordinary.
Diagnosis Diagnose(std::span<const RankState> ranks, uint64_t communicator);

// Such as "rank 2 is inside call 7, AllReduce(...)".
std::string DescribePosition(std::span<const RankState> ranks, int rank);

// Such as "rank 0, rank 3 and rank 4". A long list is cut.
std::string DescribeRanks(std::span<const int> ranks);

}  // namespace sccl
