#pragma once

#include "sccl/kernels/reduce.h"

namespace sccl {

// Reduces through blocks of accumulators that stay in the first-level cache. It serves what has no
// one-pass loop: 8-bit floats, wider outputs, pre-multiplied sums and integer averages.
void ReduceBlockwise(const Kernel& kernel, const Operands& operands);

}  // namespace sccl
