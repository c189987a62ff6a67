#include "sccl/comm/plan_cache.h"

#include <set>

#include "gtest/gtest.h"

namespace sccl {
namespace {

Call AllReduce(uint64_t count) {
  return {.signature = {.count = count, .operation = Operation::kAllReduce}};
}

TEST(PlanCache, IsBoundedAndNeverGivesAnotherShapesPlan) {
  PlanCache cache({.selector = {Cluster::OneHost(2), {}, {}}});
  std::set<const Prepared*> distinct;
  for (uint64_t i = 0; i < 10000; ++i) {
    const Prepared* const prepared = *cache.Get(AllReduce(i % 3000));
    ASSERT_EQ(prepared->itinerary.passes[0].schedule.steps()[0].count, i % 3000);
    distinct.insert(prepared);
  }
  EXPECT_EQ(distinct.size(), PlanCache::kSlots);
}

TEST(PlanCache, LeavesASharedPlanAsItIs) {
  PlanCache cache({.selector = {Cluster::OneHost(2), {}, {}}});
  const auto kept = *cache.Share(AllReduce(7));
  EXPECT_EQ(*cache.Share(AllReduce(7)), kept);
  for (uint64_t count = 8; count < 3000; ++count) ASSERT_TRUE(cache.Get(AllReduce(count)).ok());
  EXPECT_EQ(kept->itinerary.passes[0].schedule.steps()[0].count, 7);
}

TEST(PlanCache, PlansAfreshWhenSwitchedOff) {
  PlanCache cache({.selector = {Cluster::OneHost(2), {}, {}}, .enabled = false});
  const auto first = *cache.Share(AllReduce(7));
  EXPECT_NE(*cache.Share(AllReduce(7)), first);
}

}  // namespace
}  // namespace sccl
