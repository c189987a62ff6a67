// Inputs that depend on rank and position, and what reducing them must give. Of the library only
// the conversions to narrow floats are used.
#pragma once

#include <cstddef>
#include <cstdint>

#include "cli/perf/pattern.h"
#include "sccl/core/types.h"

namespace sccl::perf {

// Floats are whole numbers small enough that every partial result is exact, so the expected bits
// do not depend on the order of a reduction. Integers use all their bits, and wrap.
class Data {
 public:
  Data(DataType type, ReduceOp op, int ranks, uint64_t seed);

  // Elements [first, first + count) of a rank's input or, for kAllRanks, of the reduction.
  Pattern Range(int source, size_t first, size_t count) const;

  // The bits of the scalar by which `rank` multiplies in a pre-multiplied sum.
  uint64_t Scalar(int rank) const;

 private:
  uint64_t Element(int source, size_t position) const;
  double FloatInput(int rank, size_t position) const;
  double FloatResult(size_t position) const;
  uint64_t EncodeFloat(double value) const;
  __int128 IntegerInput(int rank, size_t position) const;
  __int128 IntegerResult(size_t position) const;

  TypeInfo type_;
  ReduceOp op_;
  int ranks_;
  uint64_t seed_;
  uint64_t largest_float_;
};

}  // namespace sccl::perf
