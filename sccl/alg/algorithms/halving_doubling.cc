// H-D_R: recursive halving and doubling, neighbours first, which is the strict tree for any size.
//
// Each round merges aligned teams of `width` members in pairs. Between them, a team's members hold
// every slice once. Only the last team can be short, and its members stand in for the missing ones,
// so no data is folded onto a power of two.

#include <algorithm>
#include <bit>

#include "sccl/alg/algorithms/built_in.h"

namespace sccl {
namespace {

// Who holds the slices of `seat` in a team that has only `present` members.
int StandIn(int seat, int present) {
  while (seat >= present) seat -= static_cast<int>(std::bit_floor(static_cast<unsigned>(seat)));
  return seat;
}

// The two teams that a member's round merges. The lower one is complete.
struct Merger {
  Merger(int member, int size, int round)
      : width(1 << round),
        lower(member / (2 * width) * (2 * width)),
        upper(lower + width),
        present(std::clamp(size - upper, 0, width)) {}

  // A team of one has merged with nobody.
  Freshness UpperFreshness() const {
    return present == 1 ? Freshness::kUntouched : Freshness::kUnknown;
  }

  int width;
  int lower;
  int upper;
  int present;  // In the upper team.
};

void Record(Group& group) {
  const int self = group.self();
  for (int round = 0; round < Doublings(group.size()); ++round) {
    const Merger merger(self, group.size(), round);
    const auto [width, lower, upper, present] = merger;
    if (present == 0) continue;
    const auto every = [&](int stride, int first) {
      return Slices{first, 1, (group.size() - first + stride - 1) / stride, stride};
    };
    // A seat with no counterpart in the upper team goes on holding both halves of its slices.
    const auto kept_below = [&](int seat) {
      return every(seat < merger.present ? 2 * merger.width : merger.width, seat);
    };
    if (self < upper) {
      const int seat = self - lower;
      if (seat < present) group.Send(round, upper + seat, every(2 * width, width + seat));
      group.Receive(round, upper + StandIn(seat, present), kept_below(seat),
                    merger.UpperFreshness());
      continue;
    }
    const int own = self - upper;
    for (int seat = own; seat < width; ++seat) {
      if (StandIn(seat, present) != own) continue;
      group.Send(round, lower + seat, kept_below(seat), merger.UpperFreshness());
    }
    group.Receive(round, lower + own, every(2 * width, width + own));
  }
}

// Recursive doubling: the same mergers, of whole vectors.
void RecordExchange(Group& group) {
  const int self = group.self();
  const Slices all = {0, group.size()};
  for (int round = 0; round < Doublings(group.size()); ++round) {
    const Merger merger(self, group.size(), round);
    const auto [width, lower, upper, present] = merger;
    if (present == 0) continue;
    if (self < upper) {
      const int seat = self - lower;
      if (seat < present) group.Send(round, upper + seat, all);
      group.Receive(round, upper + seat % present, all, merger.UpperFreshness());
      continue;
    }
    for (int seat = self - upper; seat < width; seat += present) {
      group.Send(round, lower + seat, all, merger.UpperFreshness());
    }
    group.Receive(round, self - width, all);
  }
}

// Adds up each round's busiest member, which is in the last team.
Shape ShapeOf(int size) {
  Shape shape = {.rounds = Doublings(size),
                 .slices_held = size,
                 .volume = OthersShare(size),
                 .raw_volume = 0.5,
                 .children = Doublings(size),
                 .halves = true};
  for (int round = 0; round < shape.rounds; ++round) {
    const Merger merger(size - 1, size, round);
    const int sharing =
        merger.present == 0
            ? merger.width
            : static_cast<int>(std::bit_floor(static_cast<unsigned>(merger.present)));
    const int stands_for = merger.width / sharing;
    shape.messages += stands_for;
    shape.path += (stands_for - 0.5) / merger.width;
  }
  shape.senders = shape.messages;
  return shape;
}

Shape ExchangeShape(int size) {
  Shape shape = ShapeOf(size);
  shape.path = shape.volume = shape.messages;
  shape.raw_volume = 1;
  shape.halves = false;
  return shape;
}

constexpr Pattern kPattern = {Record, ShapeOf};
constexpr Pattern kExchange = {RecordExchange, ExchangeShape};

}  // namespace

const Algorithm kHalvingDoubling = {.name = "H-D_R",
                                    .reduce_scatter = &kPattern,
                                    .exchange = &kExchange,
                                    .gather = &kGatherByDoubling,
                                    .strict = true};

}  // namespace sccl
