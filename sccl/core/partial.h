// How a reduction's unfinished values are held between ranks.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sccl/core/signature.h"
#include "sccl/core/types.h"

namespace sccl {

enum class PartialType : uint8_t {
  kOwn,      // The input's type.
  kFloat32,  // For narrow floats, and 8-bit integers on their way to a float.
  kFloat64,  // The exact sums behind averages of integers up to 32 bits.
  kInt128,   // The same for 64-bit integers.
};

// With `may_round`, partial values of narrow floats are rounded to their own type.
constexpr PartialType PartialTypeOf(const Signature& signature, bool may_round) {
  const TypeInfo& type = InfoOf(signature.type);
  if (signature.type != signature.output_type) return PartialType::kFloat32;
  if (type.kind == TypeKind::kFloat) {
    const bool picks = signature.op == ReduceOp::kMin || signature.op == ReduceOp::kMax;
    // A sum that is yet to be divided could overflow where the average does not.
    const bool rounds = may_round && signature.op != ReduceOp::kAvg;
    return type.size >= sizeof(float) || picks || rounds ? PartialType::kOwn
                                                         : PartialType::kFloat32;
  }
  if (signature.op != ReduceOp::kAvg) return PartialType::kOwn;
  return type.size == sizeof(int64_t) ? PartialType::kInt128 : PartialType::kFloat64;
}

constexpr size_t SizeOf(PartialType partial, DataType own) {
  return partial == PartialType::kOwn ? SizeOf(own) : size_t{2} << static_cast<int>(partial);
}

}  // namespace sccl
