#include "sccl/probe/metrics.h"

#include <cmath>
#include <cstring>
#include <random>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "sccl/probe/accuracy.h"
#include "tests/support/reference.h"

namespace sccl::probe {
namespace {

using Floats = std::vector<float>;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

Elements Of(const Floats& values) { return {DataType::kFloat32, std::as_bytes(std::span(values))}; }

Difference Between(const Floats& test, const Floats& reference) {
  return Measure(Of(test), Of(reference));
}

TEST(Metrics, AgreeWithFiguresWorkedByHand) {
  const Difference d = Between({3, 4, 1000.5, 2000}, {3, 0, 1000, 2004});
  EXPECT_EQ(d.unequal, 3);
  EXPECT_EQ(d.first_unequal, 1);
  EXPECT_EQ(d.max_abs_error, 4);
  EXPECT_EQ(d.max_relative_error, 4 / 0x1p-23);
  EXPECT_DOUBLE_EQ(d.distance, std::sqrt(32.25));
  EXPECT_EQ(d.ShareUnder(0.001), 0.5);
  EXPECT_EQ(d.ShareUnder(0.005), 0.75);
  EXPECT_DOUBLE_EQ(Between({1, 0}, {1, 1}).cosine.value_or(0), std::sqrt(0.5));
  EXPECT_EQ(Between({1 + 0x1p-18F, 1 + 0x1.1p-18F}, {1, 1}).beyond_last_place, 1);
}

TEST(Metrics, ZerosAndValuesThatAreNotFinite) {
  EXPECT_EQ(Between({0, 0}, {0, 0}).cosine, 1);
  EXPECT_EQ(Between({0, 0}, {0, 1}).cosine, std::nullopt);
  const Difference same = Between({NAN, INFINITY, 1}, {NAN, INFINITY, 1});
  EXPECT_TRUE(same.comparable && same.unequal == 0 && same.cosine == 1);
  EXPECT_FALSE(Between({NAN, 1}, {1, NAN}).comparable);
  EXPECT_FALSE(Between({INFINITY}, {-INFINITY}).comparable);
}

TEST(Metrics, OneOddNormDoesNotMakeTheOthersOdd) {
  EXPECT_THAT(NormRatios({{1, 100, 1}}), ElementsAre(1, 100, 1));
  EXPECT_THAT(NormRatios({{100, 1, 100}}), ElementsAre(1, 0.01, 1));
  EXPECT_THAT(NormRatios({{1, 2, 4, 200}}), ElementsAre(0.25, 0.5, 2, 100));
  EXPECT_THAT(NormRatios({{0, 0, 0, 5}}), ElementsAre(1, 1, 1, 1));
  EXPECT_THAT(NormRatios({{1, 20}}), ElementsAre(0.05, 20));
}

// Calls whose buffers have these norms, and 1 in the reference.
Verdict ByNorms(double input, double output) {
  const TensorRecord one = {.type = DataType::kFloat32, .norm = 1};
  const TensorRecord in = {.type = DataType::kFloat32, .norm = input};
  const TensorRecord out = {.type = DataType::kFloat32, .norm = output};
  return JudgeCall({{{in, one}}}, {{{out, one}}}).verdict;
}

TEST(JudgeCall, BlamesTheCallWhereGoodInputsBecameBadOutputs) {
  EXPECT_EQ(ByNorms(1.05, 1.6), Verdict::kError);
  EXPECT_EQ(ByNorms(1.2, 1.6), Verdict::kPass);
  EXPECT_EQ(ByNorms(1.001, 1.02), Verdict::kWarning);
  EXPECT_EQ(ByNorms(1, 1 + 1e-7), Verdict::kPass);

  const TensorRecord plain = {};
  const auto by_data = [&](const Floats& output) {
    return JudgeCall({{{plain, plain, Between({1}, {1})}}},
                     {{{plain, plain, Between(output, {1, 1, 1})}}});
  };
  EXPECT_EQ(by_data({1, 1.01, 1.01}).verdict, Verdict::kError);
  EXPECT_THAT(by_data({1, 1, -1}).reason, HasSubstr("cosine"));
  EXPECT_EQ(by_data({1, 1, 1.01}).verdict, Verdict::kPass);

  const TensorRecord summed = {.md5 = "a"};
  for (const TensorRecord& test :
       {TensorRecord{.count = 1}, TensorRecord{.nans = 1}, TensorRecord{.negative_infinities = 1},
        TensorRecord{.md5 = "b"}}) {
    EXPECT_EQ(JudgeCall({}, {{{test, summed}}}).verdict, Verdict::kError);
    EXPECT_EQ(JudgeCall({}, {{{test, test}}}).verdict, Verdict::kPass);
  }
}

TEST(JudgeAccuracy, DecidesInOrder) {
  const auto verdict = [](DataType type, float reference, float factor) {
    return JudgeAccuracy(type, Between({reference * factor}, {reference})).verdict;
  };
  EXPECT_EQ(verdict(DataType::kFloat32, 1e-6, -1), Verdict::kError);
  EXPECT_EQ(verdict(DataType::kFloat32, 1e-6, 2), Verdict::kPass);
  EXPECT_EQ(verdict(DataType::kFloat32, 100, 1.002), Verdict::kError);
  EXPECT_EQ(verdict(DataType::kFloat32, 100, 1.0002), Verdict::kWarning);
  EXPECT_EQ(verdict(DataType::kFloat16, 100, 1.002), Verdict::kWarning);
  EXPECT_EQ(verdict(DataType::kFloat16, 100, 1.0002), Verdict::kPass);
  EXPECT_EQ(verdict(DataType::kInt32, 1e-6, 2), Verdict::kError);
}

// Any elements, except that float sums and products get values which cannot overflow.
test::Bytes Inputs(scclDataType_t type, scclRedOp_t op, size_t count, std::mt19937_64& random) {
  test::Bytes bytes = test::RandomElements(type, count, random);
  if (!test::IsFloat(type) || op == scclMin || op == scclMax) return bytes;
  for (size_t i = 0; i < count; ++i) {
    const uint64_t bits = test::Encode(type, std::normal_distribution(0.0, 2.0)(random));
    std::memcpy(&bytes[i * test::BytesOf(type)], &bits, test::BytesOf(type));
  }
  return bytes;
}

TEST(CheckAccuracy, AcceptsEveryRightReductionAndNoSpoiledOne) {
  constexpr size_t kRanks = 3;
  std::mt19937_64 random(1);
  for (const scclDataType_t type : test::kAllTypes) {
    for (const scclRedOp_t op : test::OperatorsOf(type)) {
      for (const scclDataType_t output_type : test::OutputTypesOf(type, op)) {
        SCOPED_TRACE(testing::Message()
                     << "type " << type << " to " << output_type << ", op " << op);
        const test::Bytes factors = Inputs(type, op, kRanks, random);
        std::vector<test::Bytes> inputs(kRanks);
        std::vector<Contribution> ranks(kRanks);
        for (size_t r = 0; r < kRanks; ++r) {
          inputs[r] = Inputs(type, op, 300, random);
          ranks[r].input = {static_cast<DataType>(type), inputs[r]};
          std::memcpy(&ranks[r].factor, &factors[r * test::BytesOf(type)], test::BytesOf(type));
        }
        Entry call;
        call.operation = Operation::kAllReduce;
        call.op = static_cast<ReduceOp>(op < 0 ? 5 - op : op);
        test::Bytes output = test::Reduce(inputs, type, output_type, op, factors);
        const Elements result = {static_cast<DataType>(output_type), output};
        const Accuracy right = CheckAccuracy(call, ranks, result);
        EXPECT_EQ(right.judgement.verdict, Verdict::kPass) << right.judgement.reason;
        std::ranges::fill(output, std::byte{0x41});
        EXPECT_EQ(CheckAccuracy(call, ranks, result).judgement.verdict, Verdict::kError);
      }
    }
  }
}

TEST(CheckAccuracy, TheRoundingBoundCatchesWhatTheSharesMiss) {
  const Floats input(1000, 1e-3F);
  Floats output(1000, 2e-3F);
  output[700] = 2.001e-3F;
  Entry call;
  call.operation = Operation::kAllReduce;
  call.op = ReduceOp::kSum;
  const Accuracy accuracy = CheckAccuracy(call, {{{Of(input)}, {Of(input)}}}, Of(output));
  EXPECT_EQ(accuracy.judgement.verdict, Verdict::kError);
  EXPECT_EQ(accuracy.first_beyond_bound, 700);
}

TEST(CheckAccuracy, FollowsEachBlockToItsPlace) {
  const Floats first = {1, 2, 3, 4};
  const Floats second = {10, 20, 30, 40};
  const std::vector<uint64_t> counts = {1, 3};
  const std::vector<Contribution> ranks = {{Of(first), counts}, {Of(second), counts}};
  const std::pair<Operation, Floats> cases[] = {
      {Operation::kBroadcast, first},
      {Operation::kScatter, {3, 4}},
      {Operation::kAllGather, {1, 2, 3, 4, 10, 20, 30, 40}},
      {Operation::kAlltoAll, {3, 4, 30, 40}},
      {Operation::kAlltoAllV, {2, 3, 4, 20, 30, 40}},
      {Operation::kReduceScatter, {33, 44}},
      {Operation::kReduceScatterV, {22, 33, 44}}};
  for (auto [operation, output] : cases) {
    Entry call;
    call.operation = operation;
    call.op = ReduceOp::kSum;
    call.rank = 1;
    call.root = 0;
    EXPECT_EQ(CheckAccuracy(call, ranks, Of(output)).judgement.verdict, Verdict::kPass);
    output.back() += 1;
    EXPECT_EQ(CheckAccuracy(call, ranks, Of(output)).judgement.verdict, Verdict::kError);
    output.pop_back();
    EXPECT_EQ(CheckAccuracy(call, ranks, Of(output)).judgement.verdict, Verdict::kSkip);
  }
}

}  // namespace
}  // namespace sccl::probe
