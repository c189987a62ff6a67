// Adds an algorithm as another repository would, through the public target alone.

#include "sccl/alg/registry.h"

#include "gtest/gtest.h"
#include "sccl/alg/test_job.h"

namespace sccl {
namespace {

// A ring that turns the other way.
void Record(Group& group) {
  for (int round = 0; round + 1 < group.size(); ++round) {
    group.Send(round, group.self() - 1, {group.self() + 1 + round});
    group.Receive(round, group.self() + 1, {group.self() + 2 + round});
  }
}

Shape ShapeOf(int size) {
  return {.rounds = size - 1, .slices_held = 2, .messages = size - 1, .volume = OthersShare(size)};
}

constexpr Pattern kPattern = {Record, ShapeOf};
constexpr Algorithm kGnir = {.name = "gnir", .reduce_scatter = &kPattern};
const bool kRegistered = RegisterAlgorithm(kGnir);

TEST(Registry, AnAddedAlgorithmServesEveryOperationAtEveryLevel) {
  ASSERT_TRUE(kRegistered);
  for (const std::string_view wish : {"gnir", "level0:gnir;level1:gnir;level2:gnir"}) {
    Selector selector(MakeCluster({{3, 1, 2}, {2}}, 1), {}, Asking(wish));
    for (const Operation operation : kCollectives) {
      if (IsAlltoAll(operation)) continue;
      Job job(operation, 8, 5, 3);
      ASSERT_EQ(job.Route(selector), absl::OkStatus());
      EXPECT_EQ(job.itineraries()[0].algorithm, wish);
      EXPECT_EQ(job.Verify().status(), absl::OkStatus());
    }
  }
}

TEST(Registry, RefusesATakenNameAndAnEmptyAlgorithm) {
  static constexpr Algorithm kTaken = {.name = "RING", .reduce_scatter = &kPattern};
  static constexpr Algorithm kEmpty = {.name = "empty"};
  EXPECT_FALSE(RegisterAlgorithm(kTaken));
  EXPECT_FALSE(RegisterAlgorithm(kEmpty));
  EXPECT_EQ(FindAlgorithm("empty"), nullptr);
}

}  // namespace
}  // namespace sccl
