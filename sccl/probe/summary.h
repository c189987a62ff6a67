// The figures of a run of elements, for host and GPU code alike.
#pragma once

#include <cstdint>
#include <limits>

#include "sccl/core/arithmetic.h"

namespace sccl::probe {

// Start from Empty(). The first four figures are over the finite elements.
struct Summary {
  static constexpr double kInfinity = std::numeric_limits<double>::infinity();
  static constexpr uint64_t kNoIndex = UINT64_MAX;

  SCCL_HOST_DEVICE void Add(double value, uint64_t index) {
    if (value > -kInfinity && value < kInfinity) {
      max = value > max ? value : max;
      min = value < min ? value : min;
      sum += value;
      squares += value * value;
      return;
    }
    positive_infinities += value > 0 ? 1 : 0;
    negative_infinities += value < 0 ? 1 : 0;
    nans += value > 0 || value < 0 ? 0 : 1;
    first_bad = index < first_bad ? index : first_bad;
  }

  SCCL_HOST_DEVICE void Merge(const Summary& other) {
    max = other.max > max ? other.max : max;
    min = other.min < min ? other.min : min;
    sum += other.sum;
    squares += other.squares;
    nans += other.nans;
    positive_infinities += other.positive_infinities;
    negative_infinities += other.negative_infinities;
    first_bad = other.first_bad < first_bad ? other.first_bad : first_bad;
  }

  SCCL_HOST_DEVICE static constexpr Summary Empty() {
    return {-kInfinity, kInfinity, 0, 0, 0, 0, 0, kNoIndex};
  }

  uint64_t bad() const { return nans + positive_infinities + negative_infinities; }

  double max;
  double min;
  double sum;
  double squares;
  uint64_t nans;
  uint64_t positive_infinities;
  uint64_t negative_infinities;
  uint64_t first_bad;
};

}  // namespace sccl::probe
