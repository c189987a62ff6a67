// The double binary tree: each half of the data climbs a tree of its own. The leaves of one tree
// are the inner nodes of the other, so every member sends and receives about one vector.

#include <bit>

#include "sccl/alg/algorithms/built_in.h"

namespace sccl {
namespace {

// A node's height is its count of trailing zeros, and node 0 is the root.
int Height(int node) { return std::countr_zero(static_cast<unsigned>(node)); }

int Parent(int node, int size) {
  const int bit = 1 << Height(node);
  const int parent = (node - bit) | (2 * bit);
  return parent < size ? parent : node - bit;
}

void RecordTree(Group& group, int node, auto member_at) {
  const int size = group.size();
  const Slices half = {member_at(0)};
  for (int height = 0; height < (node == 0 ? Doublings(size) : Height(node)); ++height) {
    for (const int child : {node - (1 << height), node + (1 << height)}) {
      if (child > 0 && child < size && Parent(child, size) == node) {
        group.Receive(height, member_at(child), half);
      }
    }
  }
  if (node != 0) group.Send(Height(node), member_at(Parent(node, size)), half);
}

void Record(Group& group) {
  const int size = group.size();
  RecordTree(group, group.self(), [](int node) { return node; });

  // The second tree is the first one mirrored, or shifted if the size is odd. Its root then trades
  // places with the owner of the second half.
  const auto turn = [&](int number, int shift) {
    return size % 2 == 0 ? size - 1 - number : group.Wrap(number + shift);
  };
  const auto trade = [root = turn(0, 1), owner = size / 2](int member) {
    if (member == root) return owner;
    return member == owner ? root : member;
  };
  RecordTree(group, turn(trade(group.self()), -1), [&](int node) { return trade(turn(node, 1)); });
}

Shape ShapeOf(int size) {
  const int rounds = Doublings(size);
  if (size == 2) return kRingPattern.shape(size);
  return {.rounds = rounds,
          .slices_held = size,
          .messages = 2,
          .volume = 1,
          .raw_volume = 0.5,
          .path = rounds - 0.5,
          .senders = 2,
          .children = 2};
}

constexpr Pattern kPattern = {Record, ShapeOf};

}  // namespace

const Algorithm kTree = {
    .name = "tree", .serves = OnOneVector, .reduce_scatter = &kPattern, .two_slices = true};

}  // namespace sccl
