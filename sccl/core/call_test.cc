#include "sccl/core/call.h"

#include "gtest/gtest.h"

namespace sccl {
namespace {

Call Of(Operation operation) {
  return {.signature = {8, operation, DataType::kFloat16, DataType::kFloat16, ReduceOp::kMax, 2}};
}

TEST(Describe, GivesOnlyWhatTheOperationHas) {
  EXPECT_EQ(Of(Operation::kAllReduce).Describe(), "AllReduce(count=8, type=float16, op=max)");
  EXPECT_EQ(Of(Operation::kReduce).Describe(), "Reduce(count=8, type=float16, op=max, root=2)");
  EXPECT_EQ(Of(Operation::kScatter).Describe(), "Scatter(count=8, type=float16, root=2)");
  EXPECT_EQ(Of(Operation::kSend).Describe(), "Send(count=8, type=float16, peer=2)");
  EXPECT_EQ(Of(Operation::kBarrier).Describe(), "Barrier()");
}

TEST(Describe, KeepsOptionsOnOneLine) {
  Call call = Of(Operation::kReduceScatter);
  const CallExtras extras{{}, {}, "layer\n\"7\"", "one-shot", 42};
  call.signature.output_type = DataType::kFloat32;
  call.stride = 10;
  call.extras = &extras;
  EXPECT_EQ(call.Describe(),
            R"(ReduceScatter(count=8, type=float16, output=float32, op=max, stride=10, )"
            R"(tag="layer\n\"7\"", algorithm=one-shot, debug=42))");
}

TEST(Describe, ListsUnevenCounts) {
  Call call = Of(Operation::kAlltoAllV);
  const CallExtras extras{{{0, 1}, {1, 2}}, {{0, 1}, {5, 3}}, "", "", 0};
  call.extras = &extras;
  EXPECT_EQ(call.Describe(), "AlltoAllV(type=float16, sendcounts=[1 2], recvcounts=[1 3])");
}

}  // namespace
}  // namespace sccl
