#include "sccl/probe/statistics.h"

#include <cmath>
#include <cstring>
#include <random>

#include "gtest/gtest.h"
#include "tests/support/reference.h"
#include "tests/support/simd_targets.h"

namespace sccl::probe {
namespace {

void CheckOne(scclDataType_t type, size_t count, bool all_finite, std::mt19937_64& random) {
  const size_t size = test::BytesOf(type);
  Bytes elements = test::RandomElements(type, count, random);
  uint64_t bad[3] = {};
  uint64_t first_bad = Summary::kNoIndex;
  double max = -Summary::kInfinity;
  double min = Summary::kInfinity;
  double sum = 0;
  double squares = 0;
  for (size_t i = 0; i < count; ++i) {
    uint64_t bits = 0;
    std::memcpy(&bits, &elements[i * size], size);
    double value = test::Decode(type, bits);
    if (std::isfinite(value) ? std::abs(value) > 1e100 : all_finite) {
      value = 0;
      std::memset(&elements[i * size], 0, size);
    }
    if (!std::isfinite(value)) {
      ++bad[std::isnan(value) ? 0 : 1 + static_cast<int>(value < 0)];
      first_bad = std::min<uint64_t>(first_bad, i);
      continue;
    }
    max = std::max(max, value);
    min = std::min(min, value);
    sum += value;
    squares += value * value;
  }
  elements.insert(elements.begin(), std::byte());  // Off alignment.
  const Summary summary = Summarize({static_cast<DataType>(type), std::span(elements).subspan(1)});
  EXPECT_EQ(std::tie(summary.max, summary.min, summary.first_bad), std::tie(max, min, first_bad));
  EXPECT_EQ(std::tie(summary.nans, summary.positive_infinities, summary.negative_infinities),
            std::tie(bad[0], bad[1], bad[2]));
  EXPECT_NEAR(summary.sum, sum, 1e-10 * std::sqrt(squares));
  EXPECT_NEAR(summary.squares, squares, 1e-10 * squares);
}

TEST(Summarize, AgreesWithALoopOnEveryProcessor) {
  std::mt19937_64 random(1);
  test::ForEachSimdTarget([&] {
    for (const scclDataType_t type : test::kAllTypes) {
      if (!test::IsFloat(type)) continue;
      for (const size_t count : {0, 1, 31, 32, 100, 4096, 4200}) {
        SCOPED_TRACE(testing::Message() << count << " of type " << type);
        for (const bool all_finite : {false, true}) CheckOne(type, count, all_finite, random);
      }
    }
  });
}

}  // namespace
}  // namespace sccl::probe
