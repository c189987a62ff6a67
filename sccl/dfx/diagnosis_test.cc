#include "sccl/dfx/diagnosis.h"

#include <numeric>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sccl {
namespace {

using ::testing::EndsWith;

constexpr Signature kSum{4, Operation::kAllReduce, DataType::kInt32, DataType::kInt32};

// Ranks that all wait in call 3, each for the next.
std::vector<RankState> Waiting(int ranks) {
  std::vector<RankState> states(ranks);
  for (int rank = 0; rank < ranks; ++rank) {
    RankState& state = states[rank];
    state.pid = 100 + rank;
    state.submitted = state.head = 3;
    state.tail = 2;
    state.recent.assign(3, {.signature = kSum});
    state.waiting = true;
    state.waiting_for = (rank + 1) % ranks;
  }
  return states;
}

void Skip(RankState& state) {
  state.submitted = state.head = 2;
  state.recent.pop_back();
  state.waiting = false;
}

TEST(Mismatch, IsTheFirstCallThatDiffersWithTheOddRankFirst) {
  std::vector<RankState> ranks = Waiting(3);
  EXPECT_EQ(FindMismatch(ranks), std::nullopt);
  ranks[0].recent[2].signature.count = 9;
  ranks[2].recent[1].signature.op = ReduceOp::kMax;
  ASSERT_EQ(FindMismatch(ranks), 2);
  EXPECT_EQ(DescribeMismatch(ranks, 2),
            "ranks disagree on the operator of call 2: rank 2 called AllReduce(count=4, "
            "type=int32, op=max); "
            "rank 0 and rank 1 called AllReduce(count=4, type=int32, op=sum)");
}

TEST(Mismatch, IgnoresCallsThatARankHasForgotten) {
  std::vector<RankState> ranks = Waiting(2);
  ranks[0].recent[0].signature.count = 9;
  ranks[1].recent.erase(ranks[1].recent.begin());
  EXPECT_EQ(FindMismatch(ranks), std::nullopt);
}

TEST(Stall, BlamesTheAbsentRankAndNotTheOnesBetween) {
  std::vector<RankState> ranks = Waiting(4);
  Skip(ranks[3]);
  ranks[3].refusal = "root is 9";
  EXPECT_EQ(DescribeStall(ranks, 0),
            "call 3, AllReduce(count=4, type=int32, op=sum): rank 3 never made this call: it is "
            "elsewhere, after "
            "completing call 2, AllReduce(count=4, type=int32, op=sum) (it had a call refused: "
            "root is 9)");
}

TEST(Stall, TellsAHeldUpStreamFromASkippedCall) {
  std::vector<RankState> ranks = Waiting(2);
  Skip(ranks[1]);
  ranks[1].submitted = 3;
  EXPECT_THAT(DescribeStall(ranks, 0),
              EndsWith("rank 1 made call 3, but earlier work holds up its stream"));
}

TEST(Stall, BlamesAStoppedRankEvenIfItWasWaiting) {
  std::vector<RankState> ranks = Waiting(3);
  ranks[1].waiting = false;
  ranks[2].stopped = true;
  EXPECT_THAT(DescribeStall(ranks, 0),
              EndsWith("): rank 2 is stopped (process 102 does not run) inside call 3, "
                       "AllReduce(count=4, type=int32, op=sum); it completed 2 calls"));
}

TEST(Stall, ShowsACycleOfSends) {
  std::vector<RankState> ranks = Waiting(2);
  for (RankState& state : ranks) {
    state.tail = 3;
    state.transfer = {
        .signature = {.count = 5, .operation = Operation::kSend, .root = state.waiting_for}};
  }
  EXPECT_THAT(DescribeStall(ranks, 0),
              EndsWith("the waits form a cycle: rank 0 waits for rank 1 inside Send(count=5, "
                       "type=uint8, peer=1); "
                       "rank 1 waits for rank 0 inside Send(count=5, type=uint8, peer=0)"));
}

TEST(DescribeRanks, CutsALongList) {
  std::vector<int> ranks(1000);
  std::iota(ranks.begin(), ranks.end(), 0);
  EXPECT_THAT(DescribeRanks(ranks), EndsWith("rank 6, rank 7 and 992 more"));
}

}  // namespace
}  // namespace sccl
