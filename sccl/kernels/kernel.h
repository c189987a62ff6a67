// The host's copy and reduce loops, chosen at run time for this processor.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sccl/core/types.h"

namespace sccl {

// Pointers need no alignment. The first destination may be one of the sources, exactly; there is
// no other overlap.
struct Operands {
  const std::byte* const* sources;
  std::byte* const* destinations;
  int source_count;
  int destination_count;
  size_t count;                       // Elements for a reduction, bytes for a copy.
  const uint64_t* factors = nullptr;  // In a pre-multiplied sum, one element's bytes per source.
  bool bypass_cache = false;          // For the first destination.
};

struct Kernel {
  // A reduction must run under StandardFloatMode.
  void operator()(const Operands& operands) const { run(*this, operands); }

  void (*run)(const Kernel& kernel, const Operands& operands) = nullptr;
  DataType type = DataType::kUint8;
  DataType output_type = DataType::kUint8;
  ReduceOp op = ReduceOp::kSum;
};

// Copies the one source to every destination.
Kernel FindCopyKernel();

// Reduces the sources by the strict tree. Needs HasOperator(type, op), and an `output_type` that is
// `type` or one that it can widen to.
Kernel FindReduceKernel(DataType type, DataType output_type, ReduceOp op);

}  // namespace sccl
