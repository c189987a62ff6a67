// Elements as doubles, one at a time, for the tasks that do not need speed.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "sccl/core/arithmetic.h"

namespace sccl::probe {

inline double ValueAt(DataType type, const std::byte* elements, uint64_t index) {
  return VisitType(type, [&](auto element) {
    std::memcpy(&element, elements + index * sizeof(element), sizeof(element));
    return static_cast<double>(Widen(element));
  });
}

// For a float type. Rounds to nearest, by way of float32 if the type is narrower.
inline void SetValueAt(DataType type, std::byte* elements, uint64_t index, double value) {
  VisitType(type, [&]<class T>(T element) {
    if constexpr (std::is_floating_point_v<Accumulator<T>>) {
      element = Narrow<T>(static_cast<Accumulator<T>>(value));
      std::memcpy(elements + index * sizeof(T), &element, sizeof(T));
    }
  });
}

}  // namespace sccl::probe
