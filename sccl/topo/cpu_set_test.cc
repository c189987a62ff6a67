#include "sccl/topo/cpu_set.h"

#include <bit>
#include <thread>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sccl {
namespace {

using ::testing::HasSubstr;
using Ranks = std::vector<CpuSet>;

TEST(BindTo, ChangesOnlyTheCallingThread) {
  const CpuSet before = AllowedCpus();
  std::thread([&] {
    EXPECT_TRUE(BindTo({before.back()}).ok());
    EXPECT_EQ(AllowedCpus(), CpuSet{before.back()});
  }).join();
  EXPECT_EQ(AllowedCpus(), before);
}

TEST(BindTo, RefusesImpossibleSetsByName) {
  EXPECT_THAT(BindTo({}).message(), HasSubstr("CPUs {}"));
  EXPECT_THAT(BindTo({-1}).message(), HasSubstr("CPU -1"));
  EXPECT_THAT(BindTo({8191}).message(), HasSubstr("CPUs {8191}"));
  EXPECT_THAT(BindTo({8192}).message(), HasSubstr("CPU 8192"));
}

TEST(Crowded, NeedsACpuForEachRank) {
  EXPECT_FALSE(Crowded(Ranks{{0, 1}, {0, 1}}));
  EXPECT_FALSE(Crowded(Ranks{{0, 1}, {1, 2}, {0}}));
  EXPECT_TRUE(Crowded(Ranks{{0, 1}, {0, 1}, {0, 1}}));
  EXPECT_TRUE(Crowded(Ranks{{0}, {0}, {1, 2, 3}}));
}

// Hall's theorem: ranks are crowded exactly when some k of them have fewer than k CPUs in all.
TEST(Crowded, MatchesHallsConditionForAllSetsOfFourRanksOnFourCpus) {
  for (unsigned bits = 0; bits < 1u << 16; ++bits) {
    Ranks ranks(4);
    for (int bit = 0; bit < 16; ++bit) {
      if (bits >> bit & 1) ranks[bit / 4].push_back(bit % 4);
    }
    bool crowded = false;
    for (unsigned subset = 1; subset < 16; ++subset) {
      unsigned cpus = 0;
      for (int rank = 0; rank < 4; ++rank) {
        if (subset >> rank & 1) cpus |= bits >> 4 * rank & 15;
      }
      crowded |= std::popcount(cpus) < std::popcount(subset);
    }
    ASSERT_EQ(Crowded(ranks), crowded) << ::testing::PrintToString(ranks);
  }
}

TEST(CpuSetText, JoinsRuns) {
  EXPECT_EQ(CpuSetText({}), "");
  EXPECT_EQ(CpuSetText({0, 1, 2, 3, 8, 10, 11}), "0-3,8,10-11");
}

}  // namespace
}  // namespace sccl
