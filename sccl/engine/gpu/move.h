// A block's copy and reduce loops.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sccl/core/arithmetic.h"
#include "sccl/engine/gpu/program.h"

#if defined(__HIP__) || defined(__CUDACC__)
#define SCCL_DEVICE __attribute__((device))
#else
#define SCCL_DEVICE
#endif

namespace sccl::gpu {

// One chunk's addresses, in the block's shared memory.
struct Operands {
  const std::byte* sources[kMaxRanks];
  std::byte* destinations[kMaxRanks];
};

template <class T, int kCount>
struct alignas(sizeof(T) * kCount < 16 ? sizeof(T) * kCount : 16) Pack {
  T lanes[kCount];
};

template <ReduceOp kOp, class A, int kCount>
SCCL_HOST_DEVICE inline Pack<A, kCount> Combine(Pack<A, kCount> a, Pack<A, kCount> b) {
  for (int i = 0; i < kCount; ++i) a.lanes[i] = sccl::Combine<kOp>(a.lanes[i], b.lanes[i]);
  return a;
}

// Handles packs [first, end), a thread's share of them.
template <class T, ReduceOp kOp, int kCount, class Thread>
SCCL_DEVICE void MovePacks(const Thread& thread, const Program::Step& step,
                           const Operands& operands, uint32_t first, uint32_t end) {
  using Stored = Pack<T, kCount>;
  for (uint32_t at = first + thread.thread(); at < end; at += thread.threads()) {
    const auto load = [&](int source) {
      return reinterpret_cast<const Stored*>(operands.sources[source])[at];
    };
    Stored result;
    if (step.reduces) {
      const auto total = ReduceStrictly<kOp>(step.source_count, [&](int source) {
        const Stored stored = load(source);
        Pack<Accumulator<T>, kCount> wide;
        for (int i = 0; i < kCount; ++i) wide.lanes[i] = Widen(stored.lanes[i]);
        return wide;
      });
      for (int i = 0; i < kCount; ++i) result.lanes[i] = Narrow<T>(total.lanes[i]);
    } else {
      result = load(0);
    }
    for (int i = 0; i < step.destination_count; ++i) {
      reinterpret_cast<Stored*>(operands.destinations[i])[at] = result;
    }
  }
}

// Sixteen bytes at a time where all the addresses allow.
template <class T, ReduceOp kOp, class Thread>
SCCL_DEVICE void MoveAs(const Thread& thread, const Program::Step& step, const Operands& operands,
                        uint32_t bytes) {
  constexpr int kWide = 16 / sizeof(T);
  uintptr_t all = 0;
  for (int i = 0; i < step.source_count; ++i) {
    all |= reinterpret_cast<uintptr_t>(operands.sources[i]);
  }
  for (int i = 0; i < step.destination_count; ++i) {
    all |= reinterpret_cast<uintptr_t>(operands.destinations[i]);
  }
  const uint32_t packs = all % 16 == 0 ? bytes / 16 : 0;
  MovePacks<T, kOp, kWide>(thread, step, operands, 0, packs);
  MovePacks<T, kOp, 1>(thread, step, operands, packs * kWide, bytes / sizeof(T));
}

template <class T, class Thread>
SCCL_DEVICE void MoveType(const Thread& thread, ReduceOp op, const Program::Step& step,
                          const Operands& operands, uint32_t bytes) {
  if (op == ReduceOp::kProd) return MoveAs<T, ReduceOp::kProd>(thread, step, operands, bytes);
  if (op == ReduceOp::kMin) return MoveAs<T, ReduceOp::kMin>(thread, step, operands, bytes);
  if (op == ReduceOp::kMax) return MoveAs<T, ReduceOp::kMax>(thread, step, operands, bytes);
  return MoveAs<T, ReduceOp::kSum>(thread, step, operands, bytes);
}

// Runs one chunk of a step. The signature must satisfy KernelReduces.
template <class Thread>
SCCL_DEVICE void Move(const Thread& thread, const Signature& signature, const Program::Step& step,
                      const Operands& operands, uint32_t bytes) {
  const ReduceOp op = signature.op;
  // clang-format off
  switch (signature.type) {
    case DataType::kFloat16: return MoveType<Float16>(thread, op, step, operands, bytes);
    case DataType::kBfloat16: return MoveType<Bfloat16>(thread, op, step, operands, bytes);
    case DataType::kFloat64: return MoveType<double>(thread, op, step, operands, bytes);
    case DataType::kInt32: return MoveType<int32_t>(thread, op, step, operands, bytes);
    case DataType::kInt64: return MoveType<int64_t>(thread, op, step, operands, bytes);
    default: return MoveType<float>(thread, op, step, operands, bytes);
  }
  // clang-format on
}

}  // namespace sccl::gpu
