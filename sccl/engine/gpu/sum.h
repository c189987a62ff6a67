// The reduction that training and serving spend their time in: a sum or average of fp32, bf16 or
// fp16 over up to eight ranks. Nothing is decided inside its loop, and many loads are in flight.
#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "sccl/engine/gpu/move.h"
#include "sccl/engine/gpu/program.h"
#include "sccl/engine/gpu/reduce_vectors.h"

namespace sccl::gpu {

// The strict tree over the first `ranks` of `raw`.
template <class T, class Access, int kWidth>
SCCL_DEVICE Access SumOf(const Access (&raw)[kWidth], int ranks, bool averages) {
  constexpr int kCount = sizeof(Access) / sizeof(T);
  Lanes<T, kCount> result;
  SCCL_UNROLL for (int lane = 0; lane < kCount; ++lane) {
    float tree[kWidth];
    SCCL_UNROLL for (int rank = 0; rank < kWidth; ++rank) {
      tree[rank] = WidenLane(As<Lanes<T, kCount>>(raw[rank]).at[lane]);
    }
    SCCL_UNROLL for (int step = 1; step < kWidth; step *= 2) {
      SCCL_UNROLL for (int rank = 0; rank < kWidth; rank += 2 * step) {
        if (rank + step <= kWidth / 2 || rank + step < ranks) tree[rank] += tree[rank + step];
      }
    }
    result.at[lane] = NarrowLane<T>(averages ? tree[0] * (1.0F / kWidth) : tree[0]);
  }
  return As<Access>(result);
}

// For more than kWidth / 2 ranks, and no more than kWidth.
template <class T, class Access, int kWidth>
SCCL_DEVICE void SumUnits(const Chunk& chunk, uint32_t units, bool averages) {
  constexpr int kDepth = (sizeof(Access) == sizeof(Vector) ? 8 : 16) / kWidth;
  const auto [thread, threads] = chunk.team;
  SCCL_ROLLED for (uint32_t at = thread; at < units; at += kDepth * threads) {
    Access raw[kDepth][kWidth] = {};
    SCCL_UNROLL for (int rank = 0; rank < kWidth; ++rank) {
      if (rank > kWidth / 2 && rank >= chunk.ranks) continue;
      const std::byte* const from = chunk.ends.sources[rank];
      SCCL_UNROLL for (int i = 0; i < kDepth; ++i) {
        if (at + i * threads < units) raw[i][rank] = Get<Access>(from, at + i * threads);
      }
    }
    Access results[kDepth];
    SCCL_UNROLL for (int i = 0; i < kDepth; ++i) results[i] =
        SumOf<T>(raw[i], chunk.ranks, averages);
    chunk.ForEachDestination([&](std::byte* to) {
      SCCL_UNROLL for (int i = 0; i < kDepth; ++i) {
        if (at + i * threads < units) Put(to, at + i * threads, results[i]);
      }
    });
  }
}

template <class T>
SCCL_DEVICE void SumWords(const Chunk& chunk, uint32_t words, bool aligned, bool averages) {
  const auto by = [&](auto width) {
    if (aligned && words % 4 == 0)
      return SumUnits<T, Vector, width.value>(chunk, words / 4, averages);
    SumUnits<T, uint32_t, width.value>(chunk, words, averages);
  };
  if (chunk.ranks == 2) return by(std::integral_constant<int, 2>());
  if (chunk.ranks <= 4) return by(std::integral_constant<int, 4>());
  by(std::integral_constant<int, 8>());
}

// False if this is another reduction.
SCCL_DEVICE bool TrySum(const Chunk& chunk, const Formula& formula, uint32_t words, bool aligned) {
  if (!IsPlainSum(formula, chunk.ranks)) return false;
  const bool averages = formula.op == ReduceOp::kAvg;
  if (formula.type == DataType::kFloat32) {
    SumWords<float>(chunk, words, aligned, averages);
  } else if (formula.type == DataType::kBfloat16) {
    SumWords<Bfloat16>(chunk, words, aligned, averages);
  } else {
    SumWords<Float16>(chunk, words, aligned, averages);
  }
  return true;
}

}  // namespace sccl::gpu
