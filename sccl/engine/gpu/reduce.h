// Reduction of every type and operator at any alignment: by vectors where there is a loop for them,
// and otherwise by elements, whose type is looked at as each is read.
#pragma once

#include <bit>
#include <cstdint>
#include <type_traits>

#include "sccl/core/arithmetic.h"
#include "sccl/engine/gpu/reduce_vectors.h"
#include "sccl/engine/gpu/sum.h"

namespace sccl::gpu {

SCCL_DEVICE int64_t IntegerOf(const Formula& formula, uint64_t bits) {
  if (formula.kind == TypeKind::kBool) return bits != 0 ? 1 : 0;
  const int unused = formula.kind == TypeKind::kSigned ? 64 - 8 * formula.size : 0;
  return static_cast<int64_t>(bits << unused) >> unused;
}

SCCL_DEVICE float FloatOf(const Formula& formula, uint64_t bits) {
  return VisitType(formula.type, [&](auto element) {
    if constexpr (std::is_same_v<Accumulator<decltype(element)>, float>) {
      return WidenBits<decltype(element)>(bits);
    } else {
      return static_cast<float>(static_cast<int32_t>(IntegerOf(formula, bits)));
    }
  });
}

// `value` in a float type, with the canonical NaN.
SCCL_DEVICE uint64_t NarrowBits(DataType type, float value) {
  return VisitType(type, [value](auto element) -> uint64_t {
    using T = decltype(element);
    if constexpr (std::is_floating_point_v<Accumulator<T>>) {
      return std::bit_cast<BitsOf<T>>(Narrow<T>(value));
    } else {
      return 0;
    }
  });
}

// The exact sum over `ranks`, truncated toward zero. The sum has up to 68 bits, in two parts.
template <class Load>
SCCL_DEVICE uint64_t AverageOf(bool is_signed, int ranks, Load load) {
  constexpr int64_t kLow = 0xffffffff;
  int64_t high = 0;
  int64_t low = 0;
  SCCL_ROLLED for (int rank = 0; rank < ranks; ++rank) {
    const int64_t value = load(rank);
    high += is_signed ? value >> 32 : value >> 32 & kLow;
    low += value & kLow;
  }
  const bool negative = high + (low >> 32) < 0;
  if (negative) {
    high = -high;
    low = -low;
  }
  high += low >> 32;
  const uint64_t quotient =
      (static_cast<uint64_t>(high / ranks) << 32) + (high % ranks << 32 | (low & kLow)) / ranks;
  return negative ? -quotient : quotient;
}

// Integers have no rounding, so any order gives the strict tree's result.
template <class Load, class Factor>
SCCL_DEVICE uint64_t ReduceIntegers(const Formula& formula, int ranks, Load load, Factor factor) {
  using enum ReduceOp;
  const auto integer = [&](int rank) { return IntegerOf(formula, load(rank)); };
  ReduceOp op = formula.op;
  if (op == kAvg) return AverageOf(formula.kind == TypeKind::kSigned, ranks, integer);
  if (op == kSum && formula.kind == TypeKind::kBool) op = kOr;
  // Flipping the top bit gives unsigned numbers the order of signed ones.
  const bool flips = (op == kMin || op == kMax) && formula.kind == TypeKind::kUnsigned;
  const uint64_t flip = flips ? uint64_t{1} << 63 : 0;
  Lanes<int64_t, 1> total{};
  SCCL_ROLLED for (int rank = 0; rank < ranks; ++rank) {
    const uint64_t bits = (integer(rank) ^ flip) * (op == kPreMulSum ? factor(rank) : 1);
    const Lanes<int64_t, 1> value{{static_cast<int64_t>(bits)}};
    total = rank == 0 ? value : Join(op == kPreMulSum ? kSum : op, total, value);
  }
  return total.at[0] ^ flip;
}

// Reduces the chunk's whole words if there is a loop for that, and returns how many elements they
// hold.
SCCL_DEVICE uint32_t ReduceWords(const Chunk& chunk, const Formula& formula) {
  uintptr_t addresses = 0;
  SCCL_ROLLED for (int rank = 0; rank < chunk.ranks; ++rank) {
    addresses |= AddressOf(chunk.ends.sources[rank]);
  }
  chunk.ForEachDestination([&](std::byte* to) { addresses |= AddressOf(to); });
  if (addresses % 4 != 0 || !HasVectorLoop(formula)) return 0;
  const uint32_t words = chunk.count * formula.size / 4;
  if (!TrySum(chunk, formula, words, addresses % sizeof(Vector) == 0)) {
    ReduceVectors(chunk, formula, words);
  }
  return formula.size == 2 ? 2 * words : chunk.count;
}

SCCL_DEVICE void Reduce(const Chunk& chunk, const Formula& formula) {
  const auto factor = [&](int rank) { return chunk.ends.factors[rank]; };
  SCCL_ROLLED for (uint32_t at = ReduceWords(chunk, formula) + chunk.team.thread; at < chunk.count;
                   at += chunk.team.threads) {
    const auto load = [&](int rank) {
      return LoadBits(chunk.ends.sources[rank] + at * formula.size, formula.size);
    };
    const auto reduce_as = [&](auto decode) {
      const auto widen = [&](uint64_t bits, int rank) {
        Lanes<decltype(decode(bits)), 1> value{{decode(bits)}};
        if (formula.op == ReduceOp::kPreMulSum) value.at[0] *= decode(factor(rank));
        return value;
      };
      return ReduceRanks(formula.op, chunk.ranks, load, widen).at[0];
    };
    uint64_t result = 0;
    if (formula.output_kind != TypeKind::kFloat) {
      result = ReduceIntegers(formula, chunk.ranks, load, factor);
    } else if (formula.size == sizeof(double)) {
      result = std::bit_cast<uint64_t>(
          Narrow<double>(reduce_as([](uint64_t bits) { return WidenBits<double>(bits); })));
    } else {
      result = NarrowBits(formula.output_type,
                          reduce_as([&](uint64_t bits) { return FloatOf(formula, bits); }));
    }
    chunk.ForEachDestination([&](std::byte* to) {
      StoreBits(to + at * formula.output_size, formula.output_size, result);
    });
  }
}

// The elements become NaN, if their type has one.
SCCL_DEVICE void Spoil(Team team, std::byte* output, uint64_t count, DataType type, uint32_t size) {
  const uint64_t nan = NarrowBits(type, std::bit_cast<float>(uint32_t{kCanonicalNanBits<float>}));
  SCCL_ROLLED for (uint64_t at = team.thread; nan != 0 && at < count; at += team.threads) {
    StoreBits(output + at * size, size, nan);
  }
}

}  // namespace sccl::gpu
