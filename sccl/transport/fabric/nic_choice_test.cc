#include "sccl/transport/fabric/nic_choice.h"

#include <algorithm>
#include <random>
#include <set>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sccl::fabric {
namespace {

using testing::Each;
using testing::ElementsAre;

TEST(ChooseNics, TakesTheNearestFirst) {
  EXPECT_THAT(ChooseNics(std::vector{2, 0, 1}, 0, 1, 8), ElementsAre(1, 2, 0));
  EXPECT_THAT(ChooseNics(std::vector{2, 0, 1}, 0, 1, 2), ElementsAre(1, 2));
  EXPECT_THAT(ChooseNics(std::vector{2, 0, 1}, 5, 8, 8), ElementsAre(1));
}

TEST(ChooseNics, LoadsEqualSocketsEvenlyHoweverRanksArePlaced) {
  for (const int sockets : {1, 2, 4}) {
    for (const int nics_each : {1, 2, 3, 4, 16}) {
      for (const int ranks_each : {1, 2, 3, 4, 8, 12, 48}) {
        if (nics_each % ranks_each != 0 && ranks_each % nics_each != 0) continue;
        for (const bool by_turns : {false, true}) {
          std::vector<int> load(sockets * nics_each);
          for (int rank = 0; rank < sockets * ranks_each; ++rank) {
            const int socket = by_turns ? rank % sockets : rank / ranks_each;
            std::vector<int> distances(load.size(), 1);
            std::fill_n(&distances[socket * nics_each], nics_each, 0);
            for (const int nic : ChooseNics(distances, rank, sockets * ranks_each, 16)) {
              EXPECT_EQ(distances[nic], 0);
              ++load[nic];
            }
          }
          EXPECT_THAT(load, Each(std::max(1, ranks_each / nics_each)))
              << sockets << " sockets of " << ranks_each << " ranks, by turns: " << by_turns;
        }
      }
    }
  }
}

TEST(ChooseNics, LeavesNoNicIdleUnderUnboundRanks) {
  for (size_t nics = 1; nics <= 16; ++nics) {
    for (int ranks = 1; ranks <= 20; ++ranks) {
      std::set<int> used;
      for (int rank = 0; rank < ranks; ++rank) {
        for (const int nic : ChooseNics(std::vector<int>(nics), rank, ranks, 16)) used.insert(nic);
      }
      EXPECT_EQ(used.size(), nics) << ranks << " ranks";
    }
  }
}

TEST(ChooseNics, NeverRepeatsANicOrPassesOverANearerOne) {
  std::mt19937 random(1);
  for (int i = 0; i < 2000; ++i) {
    std::vector<int> distances(1 + random() % 32);
    for (int& distance : distances) distance = static_cast<int>(random() % 3);
    const int ranks = static_cast<int>(1 + random() % 16);
    const std::vector<int> chosen =
        ChooseNics(distances, static_cast<int>(random() % ranks), ranks, 8);
    ASSERT_TRUE(!chosen.empty() && chosen.size() <= 8);
    EXPECT_EQ(std::set(chosen.begin(), chosen.end()).size(), chosen.size());
    std::vector<int> sorted = distances;
    std::ranges::sort(sorted);
    for (size_t at = 0; at < chosen.size(); ++at) EXPECT_EQ(distances[chosen[at]], sorted[at]);
  }
}

}  // namespace
}  // namespace sccl::fabric
