// Builds one rank's itinerary from a recipe:
//
//   recipe → units (who owns what) → moves (who sends what, when) → steps, for each kind of segment
#pragma once

#include <cstddef>
#include <cstdint>

#include "sccl/alg/itinerary.h"
#include "sccl/alg/recipe.h"
#include "sccl/core/call.h"

namespace sccl {

// What a call's scratch may take.
struct Budget {
  size_t bytes;         // For all lanes together.
  size_t partial_size;  // Of one partial value.
};

// Fills in all of `itinerary` but its algorithm. The budget is exceeded only if it cannot hold a
// segment of one element for each slice.
void Compose(const Recipe& recipe, const Call& call, int rank, Budget budget, Itinerary& itinerary);

// Likewise for a direct algorithm. Allocates nothing once `itinerary` has the storage.
inline void ComposeDirect(const Algorithm& algorithm, const Call& call, Position position,
                          Itinerary& itinerary) {
  itinerary.direct = true;
  itinerary.advance = 0;
  itinerary.rounds = 3;
  itinerary.passes.resize(1);
  itinerary.passes[0].repeats = 1;
  itinerary.passes[0].schedule.Clear();
  algorithm.build(call, position, itinerary.passes[0].schedule);
}

// The count of the vector, or of `rank`'s block. All ranks share it, outside the AlltoAll family.
inline uint64_t SharedCount(const Call& call, int rank) {
  return call.info().split_input ? call.InputBlock(rank, rank).count
                                 : call.OutputBlock(rank, rank).count;
}

}  // namespace sccl
