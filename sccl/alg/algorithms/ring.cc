// Ring: each slice goes once around, from the member after its owner. With one owner it is a chain.

#include "sccl/alg/algorithms/built_in.h"

namespace sccl {
namespace {

void Record(Group& group) {
  RecordRing(
      group, 0, group.size(), group.self(), [](int position) { return position; },
      [](int position) { return Slices{position}; });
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

const Algorithm kRing = {
    .name = "ring", .reduce_scatter = &kRingPattern, .gather = &kGatherAlongChain};

}  // namespace sccl
