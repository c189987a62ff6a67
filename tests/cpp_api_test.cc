#include <array>
#include <vector>

#include "sccl.hpp"
#include "tests/support/job.h"

namespace sccl::test {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

#define ASSERT_OK(expression)                       \
  do {                                              \
    const Status& checked = (expression);           \
    ASSERT_TRUE(checked.ok()) << checked.message(); \
  } while (false)

TEST(CppApi, TakesTypesAndCountsFromRanges) {
  Job{.join = false}.Run([](Rank& self) {
    auto comm = Comm::FromId(self.id, self.rank, self.size);
    ASSERT_OK(comm.status());
    const int16_t base = comm->rank() == 0 ? 10 : 20;
    const std::array<int16_t, 2> two = {base, static_cast<int16_t>(base + 1)};
    std::array<int16_t, 1> one{};
    std::vector<int16_t> out(2);
    std::vector<int16_t> four(4);
    const auto by_rank = [&](const std::vector<int16_t>& first,
                             const std::vector<int16_t>& second) {
      return self.rank == 0 ? first : second;
    };

    ASSERT_OK(comm->AllReduce(two, out));
    EXPECT_THAT(out, ElementsAre(30, 32));
    ASSERT_OK(comm->Reduce(two, self.rank == 0 ? Output(out) : Output(), 0, scclMax));
    ASSERT_OK(comm->Broadcast(out, 0));
    EXPECT_THAT(out, ElementsAre(20, 21));
    ASSERT_OK(comm->AllGather(two, four));
    EXPECT_THAT(four, ElementsAre(10, 11, 20, 21));
    ASSERT_OK(comm->ReduceScatter(two, one));
    ASSERT_OK(comm->Gather(one, out, 1));
    ASSERT_OK(comm->Scatter(out, one, 1));
    EXPECT_EQ(one[0], 30 + 2 * self.rank);
    ASSERT_OK(comm->AlltoAll(two, out));
    EXPECT_EQ(out, by_rank({10, 20}, {11, 21}));
    ASSERT_OK(Group([&] {
      ASSERT_OK(comm->Recv(out, 1 - self.rank, 3));
      ASSERT_OK(comm->Send(two, 1 - self.rank, 3));
    }));
    EXPECT_EQ(out, by_rank({20, 21}, {10, 11}));

    auto alone = comm->Split(self.rank, 0);
    ASSERT_OK(alone.status());
    EXPECT_EQ(alone->size(), 1);
    ASSERT_OK(alone->Abort());
    ASSERT_OK(comm->Destroy());
  });
}

TEST(CppApi, GivesTheDiagnosisAsTheMessage) {
  auto comm = Comm::FromEnv();
  ASSERT_OK(comm.status());
  std::vector<float> three(3);
  std::vector<float> two(2);
  const Status misfit = comm->AllReduce(three, two);
  EXPECT_EQ(misfit.code(), scclInvalidArgument);
  EXPECT_THAT(misfit.message(), HasSubstr("the input has 3 elements"));
  EXPECT_THAT(comm->Broadcast(two, 1).message(), HasSubstr("root is 1; expected 0 to 0"));
  EXPECT_THAT(Group([&] { EXPECT_FALSE(comm->AllReduce(three, two).ok()); }).message(),
              HasSubstr("the input has 3 elements"));
  EXPECT_TRUE(comm->AsyncError().ok());
}

}  // namespace
}  // namespace sccl::test
