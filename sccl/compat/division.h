// NCCL's average of integers is their wrapped sum over n, where SCCL's is the exact one. So the
// drop-in asks SCCL for the sum, and divides that with this kernel.
#pragma once

#include <cstdint>

#include "sccl/core/arithmetic.h"
#include "sccl/core/types.h"

namespace sccl::compat {

// The kernel's parameter.
struct Division {
  void* data;
  uint64_t count;
  DataType type;  // One of NCCL's six integer types.
  int divisor;
};

template <class T>
SCCL_HOST_DEVICE void DivideAs(const Division& division, uint64_t first, uint64_t step) {
  T* const data = static_cast<T*>(division.data);
  for (uint64_t i = first; i < division.count; i += step) {
    data[i] = static_cast<T>(data[i] / division.divisor);
  }
}

// One thread's share: the elements from `first` on that lie `step` apart.
SCCL_HOST_DEVICE inline void Divide(const Division& division, uint64_t first, uint64_t step) {
  // clang-format off
  switch (division.type) {
    case DataType::kInt8: return DivideAs<int8_t>(division, first, step);
    case DataType::kUint8: return DivideAs<uint8_t>(division, first, step);
    case DataType::kInt32: return DivideAs<int32_t>(division, first, step);
    case DataType::kUint32: return DivideAs<uint32_t>(division, first, step);
    case DataType::kInt64: return DivideAs<int64_t>(division, first, step);
    default: return DivideAs<uint64_t>(division, first, step);
  }
  // clang-format on
}

}  // namespace sccl::compat
