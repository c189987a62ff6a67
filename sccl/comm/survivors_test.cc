#include "sccl/comm/survivors.h"

#include <random>
#include <string_view>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sccl {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// A letter per rank: runs, silent, left or dead.
absl::StatusOr<std::vector<int>> Find(std::string_view letters, std::vector<int> excluded = {}) {
  std::vector<RankState> ranks(letters.size());
  for (size_t i = 0; i < ranks.size(); ++i) {
    ranks[i].outdated = letters[i] == 's';
    if (letters[i] == 'l') ranks[i].presence = Presence::kLeft;
    if (letters[i] == 'd') ranks[i].presence = Presence::kDied;
  }
  return FindSurvivors(ranks, excluded);
}

TEST(Survivors, NeedAMajorityOfThoseNotProvenDead) {
  EXPECT_THAT(*Find("dddr"), ElementsAre(3));
  EXPECT_THAT(*Find("srdr"), ElementsAre(1, 3));
  EXPECT_THAT(*Find("rrrr", {1}), ElementsAre(0, 2, 3));
  EXPECT_TRUE(absl::IsUnavailable(Find("rrss").status()));
  EXPECT_THAT(Find("rrss").status().message(), HasSubstr("rank 2 and rank 3"));
  EXPECT_TRUE(absl::IsAborted(Find("rrrr", {0, 1}).status()));
}

TEST(Survivors, DoNotOutvoteARankThatHasGoneOnWithoutThem) {
  EXPECT_TRUE(absl::IsAborted(Find("rrldd").status()));
  EXPECT_THAT(*Find("rrrld"), ElementsAre(0, 1, 2));
}

// Each side knows of some of the deaths, and sees the other side as silent or as having left.
TEST(Survivors, AreNeverFoundOnBothSidesOfAPartition) {
  std::mt19937 random(1);
  int found = 0;
  for (int trial = 0; trial < 20000; ++trial) {
    std::string sides[2];
    for (unsigned ranks = 1 + random() % 9; ranks > 0; --ranks) {
      const unsigned fate = random() % 3;
      for (const unsigned side : {0, 1}) {
        sides[side] += fate == side ? 'r' : (fate == 2 ? "ddsl" : "sssl")[random() % 4];
      }
    }
    const int going_on = (Find(sides[0]).ok() ? 1 : 0) + (Find(sides[1]).ok() ? 1 : 0);
    ASSERT_LE(going_on, 1) << sides[0] << " " << sides[1];
    found += going_on;
  }
  EXPECT_GT(found, 5000);
}

}  // namespace
}  // namespace sccl
