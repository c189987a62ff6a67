#include "sccl/dfx/diagnosis.h"

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sccl {
namespace {

using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;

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
  EXPECT_EQ(DiagnoseMismatch(ranks, 2).text,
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
  EXPECT_EQ(DiagnoseStall(ranks, 0).text,
            "call 3, AllReduce(count=4, type=int32, op=sum): rank 3 never made this call: it is "
            "elsewhere, after "
            "completing call 2, AllReduce(count=4, type=int32, op=sum) (it had a call refused: "
            "root is 9)");
}

TEST(Stall, TellsAHeldUpStreamFromASkippedCall) {
  std::vector<RankState> ranks = Waiting(2);
  Skip(ranks[1]);
  ranks[1].submitted = 3;
  EXPECT_THAT(DiagnoseStall(ranks, 0).text,
              EndsWith("rank 1 made call 3, but earlier work holds up its stream"));
}

TEST(Stall, BlamesAStoppedRankEvenIfItWasWaiting) {
  std::vector<RankState> ranks = Waiting(3);
  ranks[1].waiting = false;
  ranks[2].stopped = true;
  EXPECT_THAT(DiagnoseStall(ranks, 0).text,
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
  EXPECT_THAT(DiagnoseStall(ranks, 0).text,
              EndsWith("the waits form a cycle: rank 0 waits for rank 1 inside Send(count=5, "
                       "type=uint8, peer=1); "
                       "rank 1 waits for rank 0 inside Send(count=5, type=uint8, peer=0)"));
}

TEST(Stall, BlamesATroubledLinkAndNotTheRankBehindIt) {
  std::vector<RankState> ranks = Waiting(3);
  ranks[2].outdated = true;
  ranks[2].waiting = false;
  EXPECT_EQ(DiagnoseStall(ranks, 0).finding.fault, Fault::kSilent);
  ranks[2].stopped = true;
  EXPECT_THAT(
      DiagnoseStall(ranks, 0).text,
      HasSubstr(
          "rank 2 is stopped (its host answers, but it does not), last heard of inside call 3"));
  ranks[2].stopped = false;
  ranks[1].link_trouble = "no route";
  ranks[1].troubled_peer = 2;
  const Diagnosis diagnosis = DiagnoseStall(ranks, 0);
  EXPECT_EQ(diagnosis.finding.fault, Fault::kLinkDown);
  EXPECT_THAT(diagnosis.text, EndsWith("): link down between rank 1 and rank 2: no route"));
}

// Receives that wait for each other in a random tree, whose root is at fault.
TEST(Stall, BlamesTheRootOfAnyTreeOfWaits) {
  std::mt19937 random(7);
  for (int trial = 0; trial < 300; ++trial) {
    std::vector<RankState> ranks = Waiting(2 + static_cast<int>(random() % 20));
    std::vector<int> order(ranks.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, random);
    for (size_t i = 1; i < order.size(); ++i) {
      RankState& state = ranks[order[i]];
      state.waiting_for = order[random() % i];
      if (random() % 2 == 0) continue;
      state.submitted = state.head = 2;
      state.recent.pop_back();
      state.transfer = {.signature = {.operation = Operation::kRecv, .root = state.waiting_for}};
    }
    const Fault fault =
        std::array{Fault::kAbsent, Fault::kStopped, Fault::kDied, Fault::kStuck}[trial % 4];
    RankState& root = ranks[order[0]];
    root.waiting = fault == Fault::kStopped;
    root.stopped = fault == Fault::kStopped;
    if (fault == Fault::kAbsent) Skip(root);
    if (fault == Fault::kDied) root.presence = Presence::kDied;
    for (size_t i = 1; i < order.size(); ++i) {
      const Diagnosis diagnosis = DiagnoseStall(ranks, order[i]);
      ASSERT_EQ(diagnosis.finding.fault, fault) << diagnosis.text;
      ASSERT_THAT(diagnosis.finding.culprits(), ElementsAre(order[0])) << diagnosis.text;
    }
  }
}

// In each pair, rank 0 waits for rank 1, which is rank 0 of the next pair.
Diagnosis DiagnoseChain(int length, bool closed) {
  std::vector<std::vector<RankState>> pairs(length, Waiting(2));
  for (std::vector<RankState>& pair : pairs) Skip(pair[1]);
  for (int round = 0; round < 2 * length; ++round) {
    for (int i = closed ? 0 : 1; i < length; ++i) {
      pairs[(i + length - 1) % length][1].detour =
          ExplainWait(pairs[i], 0, i + 1, "pair" + std::to_string(i));
    }
  }
  return DiagnoseStall(pairs[0], 0, 1);
}

TEST(Stall, FollowsWaitsAcrossCommunicators) {
  for (int length = 2; length <= 5; ++length) {
    const Finding open = DiagnoseChain(length, /*closed=*/false).finding;
    EXPECT_EQ(open.fault, Fault::kAbsent);
    EXPECT_EQ(TextIn(open.elsewhere), "pair" + std::to_string(length - 1));
    EXPECT_EQ(DiagnoseChain(length, /*closed=*/true).finding.fault, Fault::kCycle);
  }
  EXPECT_THAT(DiagnoseChain(9, /*closed=*/true).text, HasSubstr("too many communicators"));
}

TEST(DescribeRanks, CutsALongList) {
  std::vector<int> ranks(1000);
  std::iota(ranks.begin(), ranks.end(), 0);
  EXPECT_THAT(DescribeRanks(ranks), EndsWith("rank 6, rank 7 and 992 more"));
}

}  // namespace
}  // namespace sccl
