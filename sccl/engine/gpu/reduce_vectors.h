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
// of an average. `load` is given a rank and that modulo four, and `widen` makes lanes of its
// result.
template <class Load, class ToLanes>
SCCL_DEVICE auto ReduceRanks(ReduceOp op, int ranks, Load load, ToLanes widen) {
  static_assert(kMaxRanks <= 16);
  const ReduceOp join = op == ReduceOp::kAvg || op == ReduceOp::kPreMulSum ? ReduceOp::kSum : op;
  decltype(widen(load(0, 0), 0)) value{};
  auto four = value;
  auto eight = value;
  SCCL_ROLLED for (int first = 0; first < ranks; first += 4) {
    decltype(load(0, 0)) raw[4] = {};
    SCCL_UNROLL for (int i = 0; i < 4; ++i) {
      if (first + i < ranks) raw[i] = load(first + i, i);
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

// A chunk as vectors, where it may be aligned to words alone and end with part of a vector.
class Vectors {
 public:
  SCCL_DEVICE explicit Vectors(uint32_t words) : words_(words) {}

  SCCL_DEVICE uint32_t size() const { return (words_ + 3) / 4; }

  SCCL_DEVICE Vector Load(const std::byte* base, uint32_t index) const {
    if (IsWhole(base, index)) return Get<Vector>(base, index);
    Vector value{};
    SCCL_UNROLL for (uint32_t i = 0; i < 4; ++i) {
      if (4 * index + i < words_) value.at[i] = Get<uint32_t>(base, 4 * index + i);
    }
    return value;
  }

  SCCL_DEVICE void Store(std::byte* base, uint32_t index, const Vector& value) const {
    if (IsWhole(base, index)) return Put(base, index, value);
    SCCL_UNROLL for (uint32_t i = 0; i < 4; ++i) {
      if (4 * index + i < words_) Put(base, 4 * index + i, value.at[i]);
    }
  }

 private:
  SCCL_DEVICE bool IsWhole(const std::byte* base, uint32_t index) const {
    return AddressOf(base) % sizeof(Vector) == 0 && index < words_ / 4;
  }

  uint32_t words_;
};

// Returns how many elements it has reduced. A thread keeps eight loads in flight: four vectors of
// each of two ranks, or else two of each of the first four.
SCCL_DEVICE uint32_t ReduceVectors(const Chunk& chunk, const Formula& formula) {
  uintptr_t addresses = AddressOf(chunk.ends.sources[0]);
  SCCL_ROLLED for (int rank = 1; rank < chunk.ranks; ++rank) addresses |=
      AddressOf(chunk.ends.sources[rank]);
  chunk.ForEachDestination([&](std::byte* to) { addresses |= AddressOf(to); });
  if (addresses % 4 != 0 || !HasVectorLoop(formula)) return 0;

  constexpr int kHeld = 8;
  const Vectors vectors(chunk.count * formula.size / 4);
  const int shift = chunk.ranks <= 2 ? 1 : 2;
  const uint32_t threads = chunk.team.threads;
  SCCL_ROLLED for (uint32_t at = chunk.team.thread; at < vectors.size();) {
    Vector held[kHeld] = {};
    SCCL_UNROLL for (int i = 0; i < kHeld; ++i) {
      const int rank = i & ((1 << shift) - 1);
      const uint32_t index = at + (i >> shift) * threads;
      if (index >= vectors.size()) break;
      if (rank < chunk.ranks) held[i] = vectors.Load(chunk.ends.sources[rank], index);
    }
    SCCL_ROLLED for (int left = kHeld >> shift; left > 0 && at < vectors.size();
                     --left, at += threads) {
      const Vector result = ReduceVectorOfAnyType(chunk, formula, [&](int rank, int of_four) {
        return rank < 4 ? held[of_four] : vectors.Load(chunk.ends.sources[rank], at);
      });
      chunk.ForEachDestination([&](std::byte* to) { vectors.Store(to, at, result); });
      // Registers cannot be indexed at run time, so the next vectors move to the front.
      SCCL_ROLLED for (int pass = 0; pass < shift; ++pass) {
        SCCL_UNROLL for (int i = 0; i + 2 < kHeld; ++i) held[i] = held[i + 2];
      }
    }
  }
  return formula.size == 2 ? chunk.count / 2 * 2 : chunk.count;
}

}  // namespace sccl::gpu
