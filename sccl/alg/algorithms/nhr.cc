// NHR, the nonuniform hierarchical ring: each slice climbs a binomial tree rooted at its owner. It
// takes logarithmic rounds and no extra data for any size.

#include "sccl/alg/algorithms/built_in.h"

namespace sccl {
namespace {

void Record(Group& group) { RecordBinomialTrees(group, -1); }

Shape ShapeOf(int size) {
  const int rounds = Doublings(size);
  return {.rounds = rounds,
          .slices_held = size,
          .messages = rounds,
          .volume = OthersShare(size),
          .raw_volume = 0.5 - 0.5 * (size % 2) / size,
          .senders = rounds,
          .children = rounds,
          .halves = true};
}

}  // namespace

void RecordBinomialTrees(Group& group, int direction) {
  for (int round = 0; round < Doublings(group.size()); ++round) {
    const int distance = 1 << round;
    const int count = (group.size() - 1 + distance) / (2 * distance);
    const auto taken_by = [&](int member) {
      const int first = direction > 0 ? member : member - 2 * distance * (count - 1);
      return Slices{first, 1, count, 2 * distance};
    };
    const int next = group.self() + direction * distance;
    group.Send(round, next, taken_by(next));
    group.Receive(round, group.self() - direction * distance, taken_by(group.self()));
  }
}

const Pattern kNhrPattern = {Record, ShapeOf};

const Algorithm kNhr = {
    .name = "NHR", .reduce_scatter = &kNhrPattern, .gather = &kGatherByDoubling};

}  // namespace sccl
