#include "cli/perf/data.h"

#include <vector>

#include "cli/perf/layout.h"
#include "cli/perf/names.h"
#include "gtest/gtest.h"

namespace sccl::perf {
namespace {

constexpr size_t kCount = 3 * Pattern::kPeriod + 5;

std::vector<std::byte> Bytes(const Pattern& pattern) {
  std::vector<std::byte> bytes(pattern.bytes());
  pattern.Write(bytes.data());
  return bytes;
}

TEST(Data, CountsEachWrongElementOnce) {
  const Pattern pattern = Data(DataType::kInt32, ReduceOp::kSum, 2, 1).Range(1, 7, kCount);
  std::vector<std::byte> bytes = Bytes(pattern);
  EXPECT_EQ(pattern.CountWrong(bytes.data()), 0);
  for (const size_t at : {size_t{0}, size_t{3}, bytes.size() - 1}) bytes[at] ^= std::byte{1};
  EXPECT_EQ(pattern.CountWrong(bytes.data()), 2);
  EXPECT_EQ(pattern.CountWrong(Bytes(pattern.Inverted()).data()), kCount);
}

TEST(Data, ARangeIsPartOfTheWhole) {
  const Data data(DataType::kFloat64, ReduceOp::kAvg, 3, 1);
  const std::vector<std::byte> whole = Bytes(data.Range(kAllRanks, 0, kCount));
  EXPECT_EQ(data.Range(kAllRanks, 5000, kCount - 5000).CountWrong(&whole[5000 * sizeof(double)]),
            0);
}

TEST(Data, ShowsAShiftedStaleOrUnreducedResult) {
  for (const DataType type : AllTypes()) {
    for (const ReduceOp op : AllOps()) {
      if (!HasOperator(type, op)) continue;
      SCOPED_TRACE(testing::Message() << NameOf(type) << " " << NameOf(op));
      const Data data(type, op, 5, 1);
      const Pattern expected = data.Range(kAllRanks, 0, kCount);
      for (const Pattern& mistake : {data.Range(kAllRanks, 64, kCount), data.Range(0, 0, kCount),
                                     Data(type, op, 5, 2).Range(kAllRanks, 0, kCount),
                                     Data(type, op, 4, 1).Range(kAllRanks, 0, kCount)}) {
        EXPECT_GT(expected.CountWrong(Bytes(mistake).data()), kCount / 50);
      }
    }
  }
}

}  // namespace
}  // namespace sccl::perf
