// The arithmetic rules, one element at a time, for host and GPU code alike. They hold when floats
// round to nearest, subnormals are kept and no multiply is fused with an add.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "sccl/core/types.h"

#if defined(__HIP__) || defined(__CUDACC__)
#define SCCL_HOST_DEVICE __attribute__((host, device))
#else
#define SCCL_HOST_DEVICE
#endif

namespace sccl {

template <class F>
using FloatBits = std::conditional_t<sizeof(F) == 4, uint32_t, uint64_t>;

template <class F>
inline constexpr auto kCanonicalNanBits =
    static_cast<FloatBits<F>>(sizeof(F) == 4 ? 0x7fc00000 : 0x7ff8000000000000);

// A float with fewer bits than float32. `kLargest` is the encoding that overflow gives (infinity
// where the type does not saturate), and `kInfinity` is 0 where the type has none. A type whose
// NaN is the sign bit alone has no negative zero.
template <class BitsT, int kMantissa, int kBias, uint32_t kLargest, uint32_t kInfinity,
          uint32_t kNan>
struct SmallFloat {
  using Bits = BitsT;
  Bits bits;

  SCCL_HOST_DEVICE float ToFloat() const {
    const uint32_t sign = static_cast<uint32_t>(bits & kSign) << kSignShift;
    const uint32_t magnitude = bits & (kSign - 1);
    if constexpr (kBias == 127) return std::bit_cast<float>(sign | magnitude << kShift);
    const auto subnormal = static_cast<float>(static_cast<int32_t>(magnitude)) *
                           std::bit_cast<float>(kRebias + (1U << 23) - (kMantissa << 23));
    uint32_t wide = magnitude < 1U << kMantissa ? std::bit_cast<uint32_t>(subnormal)
                                                : (magnitude << kShift) + kRebias;
    wide = magnitude > kLargest ? kCanonicalNanBits<float> : wide;
    if constexpr (kInfinity != 0) wide = magnitude == kInfinity ? kFloatInfinity : wide;
    if constexpr (kNan == kSign) wide = bits == kNan ? kCanonicalNanBits<float> : wide;
    return std::bit_cast<float>(sign | wide);
  }

  // Rounds to nearest even.
  SCCL_HOST_DEVICE static SmallFloat From(float value) {
    const auto wide = std::bit_cast<uint32_t>(value);
    const uint32_t absolute = wide & 0x7fffffff;
    uint32_t magnitude =
        (absolute - kRebias + (1U << (kShift - 1)) - 1 + (absolute >> kShift & 1)) >> kShift;
    if constexpr (kBias != 127) {
      // Adding a number whose last place is the smallest subnormal makes the FPU do the rounding.
      constexpr uint32_t kAligner = kRebias + ((1U + kShift) << 23);
      const float aligned = std::bit_cast<float>(absolute) + std::bit_cast<float>(kAligner);
      const uint32_t subnormal = std::bit_cast<uint32_t>(aligned) - kAligner;
      magnitude = absolute < kRebias + (1U << 23) ? subnormal : magnitude;
    }
    magnitude = magnitude > kLargest ? kLargest : magnitude;
    const uint32_t sign = kNan == kSign && magnitude == 0 ? 0 : wide >> kSignShift & kSign;
    return {static_cast<Bits>(absolute > kFloatInfinity ? kNan : sign | magnitude)};
  }

 private:
  static constexpr uint32_t kSign = 1U << (8 * sizeof(Bits) - 1);
  static constexpr int kSignShift = 32 - 8 * sizeof(Bits);
  static constexpr int kShift = 23 - kMantissa;
  static constexpr uint32_t kRebias = (127U - kBias) << 23;
  static constexpr uint32_t kFloatInfinity = 0x7f800000;
};

using Float16 = SmallFloat<uint16_t, 10, 15, 0x7c00, 0x7c00, 0x7e00>;
using Bfloat16 = SmallFloat<uint16_t, 7, 127, 0x7f80, 0x7f80, 0x7fc0>;
using Float8E4M3 = SmallFloat<uint8_t, 3, 7, 0x7e, 0, 0x7f>;
using Float8E5M2 = SmallFloat<uint8_t, 2, 15, 0x7b, 0x7c, 0x7e>;
using Float8E4M3Fnuz = SmallFloat<uint8_t, 3, 8, 0x7f, 0, 0x80>;
using Float8E5M2Fnuz = SmallFloat<uint8_t, 2, 16, 0x7f, 0, 0x80>;

// A byte in which any value but 0 is true.
struct Bool {
  uint8_t byte;
};

template <class T>
concept IsSmallFloat = requires { typename T::Bits; };

// Calls `visit(T{})` with the C++ type that stores `type`.
template <class Visitor>
constexpr auto VisitType(DataType type, Visitor visit) {
  // clang-format off
  switch (type) {
    case DataType::kInt8: return visit(int8_t{});
    case DataType::kUint8: return visit(uint8_t{});
    case DataType::kInt16: return visit(int16_t{});
    case DataType::kUint16: return visit(uint16_t{});
    case DataType::kInt32: return visit(int32_t{});
    case DataType::kUint32: return visit(uint32_t{});
    case DataType::kInt64: return visit(int64_t{});
    case DataType::kUint64: return visit(uint64_t{});
    case DataType::kBool: return visit(Bool{});
    case DataType::kFloat8E4M3: return visit(Float8E4M3{});
    case DataType::kFloat8E5M2: return visit(Float8E5M2{});
    case DataType::kFloat8E4M3Fnuz: return visit(Float8E4M3Fnuz{});
    case DataType::kFloat8E5M2Fnuz: return visit(Float8E5M2Fnuz{});
    case DataType::kFloat16: return visit(Float16{});
    case DataType::kBfloat16: return visit(Bfloat16{});
    case DataType::kFloat64: return visit(double{});
    case DataType::kFloat32: break;
  }
  // clang-format on
  return visit(float{});
}

// An element as its accumulator holds it.
template <class T>
SCCL_HOST_DEVICE inline auto Widen(T element) {
  if constexpr (IsSmallFloat<T>) {
    return element.ToFloat();
  } else if constexpr (std::is_same_v<T, Bool>) {
    return static_cast<uint8_t>(element.byte != 0);
  } else {
    return element;
  }
}

template <class T>
using Accumulator = decltype(Widen(T{}));

// A finished accumulator as an element: rounded once, and with the canonical NaN.
template <class T>
SCCL_HOST_DEVICE inline T Narrow(Accumulator<T> value) {
  if constexpr (IsSmallFloat<T>) {
    return T::From(value);
  } else if constexpr (std::is_floating_point_v<T>) {
    const bool is_nan = value != value;  // NOLINT(misc-redundant-expression)
    return is_nan ? std::bit_cast<T>(FloatBits<T>{kCanonicalNanBits<T>}) : value;
  } else {
    return T{value};
  }
}

// Joins two accumulators. Integers wrap. In min and max a NaN wins, and -0 is below +0.
template <ReduceOp kOp, class A>
SCCL_HOST_DEVICE inline A Combine(A a, A b) {
  if constexpr (kOp == ReduceOp::kMin || kOp == ReduceOp::kMax) {
    const A picked = (a < b) == (kOp == ReduceOp::kMin) ? a : b;
    if constexpr (std::is_floating_point_v<A>) {
      // Equal or unordered: or-ing the bits keeps a NaN a NaN, and only zeros differ in sign.
      const auto x = std::bit_cast<FloatBits<A>>(a);
      const auto y = std::bit_cast<FloatBits<A>>(b);
      constexpr auto kSign = FloatBits<A>{1} << (8 * sizeof(A) - 1);
      const auto tie = kOp == ReduceOp::kMin ? x | y : (x | y) ^ ((x ^ y) & kSign);
      return (a < b) != (b < a) ? picked : std::bit_cast<A>(tie);
    }
    return picked;
  } else if constexpr (std::is_floating_point_v<A> || sizeof(A) > sizeof(uint64_t)) {
    return kOp == ReduceOp::kProd ? a * b : a + b;
  } else {
    const auto x = static_cast<uint64_t>(static_cast<std::make_unsigned_t<A>>(a));
    const auto y = static_cast<uint64_t>(static_cast<std::make_unsigned_t<A>>(b));
    if constexpr (kOp == ReduceOp::kProd) return static_cast<A>(x * y);
    if constexpr (kOp == ReduceOp::kAnd) return static_cast<A>(x & y);
    if constexpr (kOp == ReduceOp::kOr) return static_cast<A>(x | y);
    if constexpr (kOp == ReduceOp::kXor) return static_cast<A>(x ^ y);
    return static_cast<A>(x + y);
  }
}

// Partial results that a tree over 65,535 leaves holds at once.
inline constexpr int kMaxTreeDepth = 16;

// Reduces leaf(0) .. leaf(count - 1) by the strict tree, which joins neighbours first: six leaves
// give ((0 + 1) + (2 + 3)) + (4 + 5). Leaves merge like the carries of a binary counter.
template <ReduceOp kOp, class Leaf>
SCCL_HOST_DEVICE inline auto ReduceStrictly(int count, Leaf leaf) {
  decltype(leaf(0)) pending[kMaxTreeDepth];
  int depth = 0;
  auto value = leaf(0);
  for (int i = 1; i < count; ++i) {
    pending[depth++] = value;
    value = leaf(i);
    for (int carry = i; (carry & 1) != 0; carry >>= 1) {
      value = Combine<kOp>(pending[--depth], value);
    }
  }
  while (depth > 0) value = Combine<kOp>(pending[--depth], value);
  return value;
}

}  // namespace sccl
