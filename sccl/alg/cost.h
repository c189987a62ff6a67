// The cost model: a recipe's time, from its patterns' shapes. It builds no schedule.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sccl/alg/medium.h"
#include "sccl/alg/recipe.h"
#include "sccl/core/call.h"

namespace sccl {

// The bytes of one value at each stage.
struct Widths {
  // `may_round` is as for PartialTypeOf.
  Widths(const Signature& signature, bool may_round);

  size_t Of(Stage stage) const {
    if (stage == Stage::kRaw) return raw;
    return stage == Stage::kPartial ? partial : final;
  }

  size_t raw;
  size_t partial;
  size_t final;
};

// What all ranks know about a call and their job.
struct Workload {
  Operation operation;
  double elements;  // In the vector, or in all blocks of a split buffer.
  Widths widths;
  Media media;
  double ranks_per_host;
  size_t buffer_bytes;
};

struct Estimate {
  double seconds;  // Infinite if the recipe would cut the data too finely.
  uint64_t segments;
};

// Ignores the recipe's own count of segments, and its second hierarchy.
Estimate Predict(const Recipe& recipe, const Workload& workload);

}  // namespace sccl
