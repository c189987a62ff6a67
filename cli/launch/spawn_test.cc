#include "cli/launch/spawn.h"

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sccl::cli {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

TEST(ShareCores, GivesEqualSharesOfWholeCores) {
  const CpuSet cores[] = {{0, 5}, {1, 6}, {2, 7}, {3, 8}, {4, 9}};
  EXPECT_THAT(ShareCores(cores, 2), ElementsAre(CpuSet{0, 1, 5, 6}, CpuSet{2, 3, 7, 8}));
}

TEST(ShareCores, BindsNobodyWhenRanksOutnumberCores) {
  const CpuSet cores[] = {{0, 2}, {1, 3}};
  EXPECT_THAT(ShareCores(cores, 3), AllOf(SizeIs(3), Each(IsEmpty())));
}

}  // namespace
}  // namespace sccl::cli
