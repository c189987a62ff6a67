// Pairwise: a round-robin tournament. In each round a member swaps slices with one partner, so no
// port carries two flows and an AlltoAll can run in place.

#include <cstdint>

#include "sccl/alg/algorithms/built_in.h"

namespace sccl {
namespace {

int Rounds(int size) { return size % 2 == 0 ? size - 1 : size; }

// An odd number of members sit in a circle, and those whose numbers add up to the round meet. The
// one left over rests, which is returned as itself, or meets the member outside the circle.
int Partner(int self, int size, int round) {
  const int circle = Rounds(size);
  if (self == circle) return static_cast<int>(int64_t{round} * ((circle + 1) / 2) % circle);
  const int partner = round >= self ? round - self : round - self + circle;
  return partner == self && circle < size ? circle : partner;
}

void Record(Group& group) {
  const int self = group.self();
  int to_meet = group.size() - 1;
  for (int round = 0; to_meet > 0; ++round) {
    const int partner = Partner(self, group.size(), round);
    if (partner == self) continue;
    group.Send(round, partner, {partner}, Freshness::kUntouched);
    if (--to_meet > 0) {
      group.Hold(round, partner, {self}, Freshness::kUntouched);
    } else {
      group.Receive(round, partner, {self}, Freshness::kUntouched);
    }
  }
}

Shape ShapeOf(int size) {
  Shape shape = kMeshPattern.shape(size);
  shape.rounds = Rounds(size);
  shape.slices_set_aside = size - 2;
  shape.path = static_cast<double>(shape.rounds) / size;
  return shape;
}

constexpr Pattern kPattern = {Record, ShapeOf};

}  // namespace

const Algorithm kPairwise = {
    .name = "pairwise", .serves = AnyCollective, .reduce_scatter = &kPattern, .strict = true};

}  // namespace sccl
