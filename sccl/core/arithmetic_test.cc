#include "sccl/core/arithmetic.h"

#include <bit>
#include <cmath>
#include <limits>
#include <random>

#include "gtest/gtest.h"
#include "tests/support/reference.h"

namespace sccl {
namespace {

// Every value, every midpoint between two values and its neighbours, and random floats.
template <class T>
void CheckConversions(scclDataType_t type) {
  const auto check_rounding = [type](float value) {
    ASSERT_EQ(T::From(value).bits, test::Encode(type, value)) << std::hexfloat << value;
  };
  for (uint32_t bits = 0; bits <= std::numeric_limits<typename T::Bits>::max(); ++bits) {
    const double value = test::Decode(type, bits);
    const float widened = T{static_cast<typename T::Bits>(bits)}.ToFloat();
    ASSERT_EQ(std::isnan(widened), std::isnan(value)) << bits;
    if (!std::isnan(value)) {
      ASSERT_EQ(std::bit_cast<uint64_t>(double{widened}), std::bit_cast<uint64_t>(value)) << bits;
    }
    const auto middle = static_cast<float>((value + test::Decode(type, bits ^ 1)) / 2);
    const auto below =
        static_cast<float>((value + test::Decode(type, bits == 0 ? 0 : bits - 1)) / 2);
    for (const float near : {widened, middle, below}) {
      for (const float toward : {-INFINITY, near, INFINITY}) {
        check_rounding(std::nextafter(near, toward));
      }
    }
  }
  std::mt19937 random(1);
  for (int i = 0; i < 100000; ++i) {
    check_rounding(std::bit_cast<float>(static_cast<uint32_t>(random())));
  }
}

TEST(SmallFloat, Float16) { CheckConversions<Float16>(scclFloat16); }
TEST(SmallFloat, Bfloat16) { CheckConversions<Bfloat16>(scclBfloat16); }
TEST(SmallFloat, E4M3) { CheckConversions<Float8E4M3>(scclFloat8e4m3); }
TEST(SmallFloat, E5M2) { CheckConversions<Float8E5M2>(scclFloat8e5m2); }
TEST(SmallFloat, E4M3Fnuz) { CheckConversions<Float8E4M3Fnuz>(scclFloat8e4m3fnuz); }
TEST(SmallFloat, E5M2Fnuz) { CheckConversions<Float8E5M2Fnuz>(scclFloat8e5m2fnuz); }

TEST(SmallFloat, HasThePublishedEncodings) {
  EXPECT_EQ(Float16::From(1).bits, 0x3c00);
  EXPECT_EQ(Float16::From(65520).bits, 0x7c00);
  EXPECT_EQ(Bfloat16::From(-2).bits, 0xc000);
  EXPECT_EQ(Float8E4M3::From(1).bits, 0x38);
  EXPECT_EQ(Float8E4M3::From(INFINITY).ToFloat(), 448);
  EXPECT_EQ(Float8E5M2::From(-1e9F).ToFloat(), -57344);
  EXPECT_EQ(Float8E4M3Fnuz::From(1).bits, 0x40);
  EXPECT_EQ(Float8E4M3Fnuz::From(-0.0F).bits, 0);
}

TEST(ReduceStrictly, JoinsNeighboursFirst) {
  // Each 1 is lost beside 1e8, so only ((x0 + x1) + (x2 + x3)) + (x4 + x5) gives 2.
  const float values[] = {1e8F, 1, -1e8F, 1, 1, 1};
  EXPECT_EQ(ReduceStrictly<ReduceOp::kSum>(6, [&](int i) { return values[i]; }), 2);
}

}  // namespace
}  // namespace sccl
