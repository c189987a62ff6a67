// A block's copy and reduce loops.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "sccl/core/arithmetic.h"
#include "sccl/engine/gpu/layout.h"
#include "sccl/engine/gpu/program.h"

namespace sccl::gpu {

// One chunk of an action. `Ends` gives Source(rank), Destination(rank) and Factor(rank).
template <class Ends>
struct Chunk {
  template <class Visit>
  SCCL_DEVICE void ForEachDestination(Visit visit) const {
    for (int rank = 0; destinations >> rank != 0; ++rank) {
      if ((destinations >> rank & 1) != 0) visit(ends.Destination(rank));
    }
  }

  SCCL_DEVICE bool IsAligned(uintptr_t bytes) const {
    uintptr_t all = 0;
    for (int i = 0; i < source_count; ++i) {
      all |= reinterpret_cast<uintptr_t>(ends.Source(first_source + i));
    }
    ForEachDestination([&](std::byte* to) { all |= reinterpret_cast<uintptr_t>(to); });
    return all % bytes == 0;
  }

  Ends ends;
  int first_source;
  int source_count;
  uint32_t destinations;
  uint32_t count;
  uint32_t thread;  // This one, of the `threads` that share the chunk.
  uint32_t threads;
};

template <class T, int kCount>
struct Lanes {
  T at[kCount];
};

// What one access moves. Buffers are read and written as whatever type suits the loop.
template <class T>
struct __attribute__((aligned(sizeof(T)), may_alias)) Unit {
  T value;
};
using Vector = Lanes<uint32_t, 4>;

// std::bit_cast, which nvcc cannot do with arrays.
template <class To, class From>
SCCL_DEVICE To As(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

template <class T>
SCCL_DEVICE T Get(const std::byte* base, uint32_t index) {
  return reinterpret_cast<const Unit<T>*>(base)[index].value;
}

template <class T>
SCCL_DEVICE void Put(std::byte* base, uint32_t index, const T& value) {
  reinterpret_cast<Unit<T>*>(base)[index] = {value};
}

#ifdef __CUDACC__
// nvcc would cut these into accesses of the elements' size.
template <>
SCCL_DEVICE inline Vector Get(const std::byte* base, uint32_t index) {
  Vector value;
  asm volatile("ld.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(value.at[0]), "=r"(value.at[1]), "=r"(value.at[2]), "=r"(value.at[3])
               : "l"(base + index * sizeof(Vector))
               : "memory");
  return value;
}

template <>
SCCL_DEVICE inline void Put(std::byte* base, uint32_t index, const Vector& value) {
  asm volatile("st.v4.u32 [%0], {%1, %2, %3, %4};"
               :
               : "l"(base + index * sizeof(Vector)), "r"(value.at[0]), "r"(value.at[1]),
                 "r"(value.at[2]), "r"(value.at[3])
               : "memory");
}
#endif

// Units [first, end). Each thread has several loads in flight before its first store.
template <class T, int kDepth, class Ends>
SCCL_DEVICE void CopyUnits(const Chunk<Ends>& chunk, uint32_t first, uint32_t end) {
  const std::byte* const from = chunk.ends.Source(chunk.first_source);
  for (uint32_t at = first + chunk.thread; at < end; at += kDepth * chunk.threads) {
    T held[kDepth] = {};
    SCCL_UNROLL for (int i = 0; i < kDepth; ++i) {
      if (at + i * chunk.threads < end) held[i] = Get<T>(from, at + i * chunk.threads);
    }
    chunk.ForEachDestination([&](std::byte* to) {
      SCCL_UNROLL for (int i = 0; i < kDepth; ++i) {
        if (at + i * chunk.threads < end) Put(to, at + i * chunk.threads, held[i]);
      }
    });
  }
}

template <class Ends>
SCCL_DEVICE void Copy(const Chunk<Ends>& chunk, uint32_t bytes) {
  uint32_t done = 0;
  if (chunk.IsAligned(sizeof(Vector))) {
    CopyUnits<Vector, 4>(chunk, 0, bytes / sizeof(Vector));
    done = bytes - bytes % sizeof(Vector);
  } else if (chunk.IsAligned(4)) {
    CopyUnits<uint32_t, 4>(chunk, 0, bytes / 4);
    done = bytes - bytes % 4;
  }
  CopyUnits<uint8_t, 1>(chunk, done, bytes);
}

// One element at any address.
SCCL_DEVICE inline uint64_t LoadBits(const std::byte* from, uint32_t size) {
  uint64_t bits = 0;
  for (uint32_t i = 0; i < size; ++i) bits |= static_cast<uint64_t>(from[i]) << 8 * i;
  return bits;
}

SCCL_DEVICE inline void StoreBits(std::byte* to, uint32_t size, uint64_t bits) {
  for (uint32_t i = 0; i < size; ++i) to[i] = static_cast<std::byte>(bits >> 8 * i);
}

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
  for (int first = 0; first < ranks; first += 4) {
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

// Reduces whole vectors, and returns how many elements that covers.
template <class T, class Ends>
SCCL_DEVICE uint32_t ReduceVectors(const Chunk<Ends>& chunk, ReduceOp op) {
  constexpr int kCount = sizeof(Vector) / sizeof(T);
  using Stored = Lanes<T, kCount>;
  const auto widen = [&](const Vector& raw, int rank) {
    const auto stored = As<Stored>(raw);
    Lanes<Accumulator<T>, kCount> wide;
    SCCL_UNROLL for (int i = 0; i < kCount; ++i) wide.at[i] = Widen(stored.at[i]);
    if (op == ReduceOp::kPreMulSum) {
      const auto factor = WidenBits<T>(chunk.ends.Factor(rank));
      SCCL_UNROLL for (auto& lane : wide.at) lane = Combine<ReduceOp::kProd>(lane, factor);
    }
    return wide;
  };
  for (uint32_t at = chunk.thread; at < chunk.count / kCount; at += chunk.threads) {
    const auto load = [&](int rank) { return Get<Vector>(chunk.ends.Source(rank), at); };
    const auto total = ReduceRanks(op, chunk.source_count, load, widen);
    Stored result;
    SCCL_UNROLL for (int i = 0; i < kCount; ++i) result.at[i] = Narrow<T>(total.at[i]);
    chunk.ForEachDestination([&](std::byte* to) { Put(to, at, As<Vector>(result)); });
  }
  return chunk.count / kCount * kCount;
}

// The common types have a vector loop. Unsigned ones share the signed ones' where the bits agree.
template <class Ends>
SCCL_DEVICE uint32_t ReduceVectorsOfAnyType(const Chunk<Ends>& chunk, const Formula& formula) {
  const ReduceOp op = formula.op;
  if (formula.type != formula.output_type || !chunk.IsAligned(sizeof(Vector))) return 0;
  if (formula.type == DataType::kFloat32) return ReduceVectors<float>(chunk, op);
  if (formula.type == DataType::kBfloat16) return ReduceVectors<Bfloat16>(chunk, op);
  if (formula.type == DataType::kFloat16) return ReduceVectors<Float16>(chunk, op);
  if (formula.type == DataType::kFloat64) return ReduceVectors<double>(chunk, op);
  const bool compares = op == ReduceOp::kMin || op == ReduceOp::kMax;
  if (op == ReduceOp::kAvg || (compares && formula.kind != TypeKind::kSigned)) return 0;
  if (formula.size == 4) return ReduceVectors<int32_t>(chunk, op);
  return formula.size == 8 ? ReduceVectors<int64_t>(chunk, op) : 0;
}

}  // namespace sccl::gpu
