// NB, nonuniform Bruck: NHR's reduce-scatter in the other direction, and an all-gather whose
// messages are consecutive slices.

#include <algorithm>

#include "sccl/alg/algorithms/built_in.h"

namespace sccl {
namespace {

void Record(Group& group) { RecordBinomialTrees(group, 1); }

void RecordAllGatherBackwards(Group& group) {
  const int rounds = Doublings(group.size());
  for (int round = 0; round < rounds; ++round) {
    const int distance = 1 << (rounds - 1 - round);
    const int count = std::min(distance, group.size() - distance);
    const auto ending_at = [&](int member) { return Slices{member - count + 1, count}; };
    group.Send(round, group.self() - distance, ending_at(group.self() - distance));
    group.Receive(round, group.self() + distance, ending_at(group.self()));
  }
}

Shape ShapeOf(int size) { return kNhrPattern.shape(size); }

constexpr Pattern kPattern = {Record, ShapeOf};
constexpr Pattern kAllGather = {RecordAllGatherBackwards, ShapeOf};

}  // namespace

const Algorithm kBruck = {.name = "NB",
                          .reduce_scatter = &kPattern,
                          .all_gather = &kAllGather,
                          .gather = &kGatherByDoubling,
                          .automatic = false};

}  // namespace sccl
