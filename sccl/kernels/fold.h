// Reductions that are spread over several steps, with partial values in between.
#pragma once

#include <cstddef>

#include "sccl/core/partial.h"
#include "sccl/core/signature.h"
#include "sccl/kernels/reduce.h"

namespace sccl {

// What one step of such a reduction takes and gives.
struct FoldStages {
  const bool* partial_sources;  // By source. The others are raw, and are pre-multiplied.
  bool any_raw;
  bool finishes;  // The result is divided and rounded. Otherwise it is partial.
};

class FoldKernel {
 public:
  FoldKernel() = default;
  // An average is over `ranks`.
  FoldKernel(const Signature& signature, PartialType partial, int ranks);

  // Reduces by the strict tree. Must run under StandardFloatMode.
  void operator()(const Operands& operands, const FoldStages& stages) const;

 private:
  Kernel whole_;     // From all ranks' raw values to the result.
  Kernel partials_;  // From partial values to a partial one, if there is a one-pass loop for that.
  PartialType partial_ = PartialType::kOwn;
  int ranks_ = 0;
};

}  // namespace sccl
