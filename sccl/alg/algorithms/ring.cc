// Ring: each slice goes once around, from the member after its owner. With one owner it is a chain.

#include "sccl/alg/algorithms/built_in.h"

namespace sccl {
namespace {

void Record(Group& group) {
  RecordRing(
      group, 0, group.size(), group.self(), [](int position) { return position; },
      [](int position) { return Slices{position}; });
}

// Backwards, this turns the same way as the reduce-scatter. A member then hears from one neighbour
// only, even while segments in different phases overlap.
void RecordMirrored(Group& group) {
  const auto mirror = [&](int number) { return group.size() - 1 - number; };
  RecordRing(group, 0, group.size(), mirror(group.self()), mirror,
             [&](int position) { return Slices{mirror(position)}; });
}

Shape ShapeOf(int size) {
  return {.rounds = size - 1,
          .slices_held = 2,
          .messages = size - 1,
          .volume = OthersShare(size),
          .raw_volume = 1.0 / size};
}

}  // namespace

const Pattern kRingPattern = {Record, ShapeOf};
const Pattern kMirroredRing = {RecordMirrored, ShapeOf};

const Algorithm kRing = {.name = "ring",
                         .reduce_scatter = &kRingPattern,
                         .all_gather = &kMirroredRing,
                         .gather = &kGatherAlongChain};

}  // namespace sccl
