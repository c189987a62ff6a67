// The strict tree in registers, and the loop that reduces the common types 16 bytes at a time.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "sccl/core/arithmetic.h"
#include "sccl/engine/gpu/move.h"
#include "sccl/engine/gpu/program.h"

namespace sccl::gpu {

// Where a chunk of a hub comes from and goes to, by rank.
struct Ends {
  const std::byte* sources[kMaxRanks];
  uint64_t factors[kMaxRanks];
  std::byte* destinations[kMaxRanks];
};

struct Chunk {
  template <class Visit>
  SCCL_DEVICE void ForEachDestination(Visit visit) const {
    SCCL_ROLLED for (int rank = 0; destinations >> rank != 0; ++rank) {
      if ((destinations >> rank & 1) != 0) visit(ends.destinations[rank]);
    }
  }

  const Ends& ends;
  int ranks;
  uint32_t destinations;
  uint32_t count;
  Team team;
};

template <class T>
using BitsOf = std::conditional_t<sizeof(T) == 1, uint8_t,
                                  std::conditional_t<sizeof(T) == 2, uint16_t, FloatBits<T>>>;

template <class T>
SCCL_DEVICE auto WidenBits(uint64_t bits) {
  return Widen(As<T>(static_cast<BitsOf<T>>(bits)));
}

// The operator is chosen at run time, alike in all threads, which keeps the kernel small.
template <class A, int kCount>
SCCL_DEVICE Lanes<A, kCount> Join(ReduceOp op, Lanes<A, kCount> a, const Lanes<A, kCount>& b) {
  const auto by = [&](auto constant) {
    if (op != constant.value) return false;
    SCCL_UNROLL for (int i = 0; i < kCount; ++i) {
      a.at[i] = Combine<decltype(constant)::value>(a.at[i], b.at[i]);
    }
    return true;
  };
  using enum ReduceOp;
  if (by(std::integral_constant<ReduceOp, kSum>()) ||
      by(std::integral_constant<ReduceOp, kProd>()) ||
      by(std::integral_constant<ReduceOp, kMin>()) ||
      by(std::integral_constant<ReduceOp, kMax>())) {
    return a;
  }
  if constexpr (std::is_integral_v<A>) {
    by(std::integral_constant<ReduceOp, kAnd>());
    by(std::integral_constant<ReduceOp, kOr>());
    by(std::integral_constant<ReduceOp, kXor>());
  }
  return a;
}

// ReduceStrictly for up to 16 ranks, in registers and with four loads in flight, then the division
// of an average. `widen` makes lanes of what `load` gives.
template <class Load, class ToLanes>
SCCL_DEVICE auto ReduceRanks(ReduceOp op, int ranks, Load load, ToLanes widen) {
  static_assert(kMaxRanks <= 16);
  const ReduceOp join = op == ReduceOp::kAvg || op == ReduceOp::kPreMulSum ? ReduceOp::kSum : op;
  decltype(widen(load(0), 0)) value{};
  auto four = value;
  auto eight = value;
  SCCL_ROLLED for (int first = 0; first < ranks; first += 4) {
    decltype(load(0)) raw[4] = {};
    SCCL_UNROLL for (int i = 0; i < 4; ++i) {
      if (first + i < ranks) raw[i] = load(first + i);
    }
    value = widen(raw[0], first);
    if (first + 1 < ranks) value = Join(join, value, widen(raw[1], first + 1));
    if (first + 2 < ranks) {
      auto right = widen(raw[2], first + 2);
      if (first + 3 < ranks) right = Join(join, right, widen(raw[3], first + 3));
      value = Join(join, value, right);
    }
    if ((first & 4) != 0) value = Join(join, four, value);
    if (first >= 8 && first + 4 >= ranks) value = Join(join, eight, value);
    if (first == 4) eight = value;
    four = value;
  }
  using A = std::remove_reference_t<decltype(value.at[0])>;
  if constexpr (std::is_floating_point_v<A>) {
    if (op == ReduceOp::kAvg) {
      SCCL_UNROLL for (A& lane : value.at) lane /= static_cast<A>(ranks);
    }
  }
  return value;
}

// Widen and Narrow, in one instruction where the GPU has one that gives the same bits.
template <class T>
SCCL_DEVICE Accumulator<T> WidenLane(T element) {
#ifdef __CUDA_ARCH__
  if constexpr (std::is_same_v<T, Float16>) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(element.bits));
    return value;
  }
#endif
  return Widen(element);
}

template <class T>
SCCL_DEVICE T NarrowLane(Accumulator<T> value) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  if constexpr (IsSmallFloat<T>) {
    T result;
    if constexpr (std::is_same_v<T, Float16>) {
      asm("cvt.rn.f16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
    } else {
      asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(result.bits) : "f"(value));
    }
    return value == value ? result : Narrow<T>(std::bit_cast<float>(kCanonicalNanBits<float>));
  }
#endif
  return Narrow<T>(value);
}

template <class T, class Load>
SCCL_DEVICE Vector ReduceVector(const Chunk& chunk, ReduceOp op, Load load) {
  constexpr int kCount = sizeof(Vector) / sizeof(T);
  using Stored = Lanes<T, kCount>;
  const auto widen = [&](const Vector& raw, int rank) {
    const auto stored = As<Stored>(raw);
    Lanes<Accumulator<T>, kCount> wide;
    SCCL_UNROLL for (int i = 0; i < kCount; ++i) wide.at[i] = WidenLane(stored.at[i]);
    if (op == ReduceOp::kPreMulSum) {
      const auto factor = WidenBits<T>(chunk.ends.factors[rank]);
      SCCL_UNROLL for (auto& lane : wide.at) lane = Combine<ReduceOp::kProd>(lane, factor);
    }
    return wide;
  };
  const auto total = ReduceRanks(op, chunk.ranks, load, widen);
  Stored result;
  SCCL_UNROLL for (int i = 0; i < kCount; ++i) result.at[i] = NarrowLane<T>(total.at[i]);
  return As<Vector>(result);
}

// Unsigned integers share the signed ones' code where the bits agree.
SCCL_DEVICE bool HasVectorLoop(const Formula& formula) {
  if (formula.type != formula.output_type) return false;
  if (formula.kind == TypeKind::kFloat) return formula.size > 1;
  const bool compares = formula.op == ReduceOp::kMin || formula.op == ReduceOp::kMax;
  return formula.size >= 4 && formula.op != ReduceOp::kAvg &&
         (!compares || formula.kind == TypeKind::kSigned);
}

template <class Load>
SCCL_DEVICE Vector ReduceVectorOfAnyType(const Chunk& chunk, const Formula& formula, Load load) {
  const ReduceOp op = formula.op;
  if (formula.type == DataType::kFloat32) return ReduceVector<float>(chunk, op, load);
  if (formula.type == DataType::kBfloat16) return ReduceVector<Bfloat16>(chunk, op, load);
  if (formula.type == DataType::kFloat16) return ReduceVector<Float16>(chunk, op, load);
  if (formula.type == DataType::kFloat64) return ReduceVector<double>(chunk, op, load);
  return formula.size == 4 ? ReduceVector<int32_t>(chunk, op, load)
                           : ReduceVector<int64_t>(chunk, op, load);
}

// Any operator and any number of ranks. A vector is loaded by words, of which the last may lack
// some. A branch between the loads of two ranks would make each wait for the one before.
SCCL_DEVICE void ReduceVectors(const Chunk& chunk, const Formula& formula, uint32_t words) {
  SCCL_ROLLED for (uint32_t at = 4 * chunk.team.thread; at < words; at += 4 * chunk.team.threads) {
    const Vector result = ReduceVectorOfAnyType(chunk, formula, [&](int rank) {
      Vector value{};
      SCCL_UNROLL for (uint32_t i = 0; i < 4; ++i) {
        if (at + i < words) value.at[i] = Get<uint32_t>(chunk.ends.sources[rank], at + i);
      }
      return value;
    });
    chunk.ForEachDestination([&](std::byte* to) {
      if (AddressOf(to) % sizeof(Vector) == 0 && at + 4 <= words) return Put(to, at / 4, result);
      SCCL_UNROLL for (uint32_t i = 0; i < 4; ++i) {
        if (at + i < words) Put(to, at + i, result.at[i]);
      }
    });
  }
}

}  // namespace sccl::gpu
