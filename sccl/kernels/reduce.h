// The host's reduce loops, chosen at run time for this processor.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sccl/core/types.h"
#include "sccl/kernels/hints.h"

namespace sccl {

// Pointers need no alignment. `destination` may be one of the sources, exactly; there is no other
// overlap.
struct Operands {
  const std::byte* const* sources;
  int source_count;
  size_t count;
  std::byte* destination;
  const uint64_t* factors = nullptr;  // In a pre-multiplied sum, one element's bytes per source.
  Hints hints = {};
};

struct Kernel {
  // Must run under StandardFloatMode.
  void operator()(const Operands& operands) const { run(*this, operands); }

  void (*run)(const Kernel& kernel, const Operands& operands) = nullptr;
  DataType type = DataType::kUint8;
  DataType output_type = DataType::kUint8;
  ReduceOp op = ReduceOp::kSum;
};

// Reduces the sources by the strict tree. Needs HasOperator(type, op), and an `output_type` that is
// `type` or one that it can widen to.
Kernel FindReduceKernel(DataType type, DataType output_type, ReduceOp op);

}  // namespace sccl
