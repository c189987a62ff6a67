// Ways to bring every member's slice to member 0.

#include <algorithm>

#include "sccl/alg/algorithms/built_in.h"

namespace sccl {
namespace {

void Directly(Group& group) {
  if (group.self() != 0) return group.Send(0, 0, {group.self()});
  for (int member = 1; member < group.size(); ++member) group.Receive(0, member, {member});
}

Shape DirectShape(int size) {
  return {.rounds = 1,
          .slices_held = 1,
          .messages = size - 1,
          .volume = OthersShare(size),
          .senders = size - 1};
}

void AlongChain(Group& group) {
  const int self = group.self();
  for (int round = 0; self + round < group.size(); ++round) {
    if (self != 0) group.Send(round, self - 1, {self + round});
    if (self + round + 1 < group.size()) group.Receive(round, self + 1, {self + round + 1});
  }
}

Shape ChainShape(int size) {
  return {.rounds = size - 1, .slices_held = 2, .messages = size - 1, .volume = OthersShare(size)};
}

void ByDoubling(Group& group) {
  const int self = group.self();
  for (int round = 0; round < Doublings(group.size()); ++round) {
    const int distance = 1 << round;
    const auto subtree = [&](int of) { return Slices{of, std::min(distance, group.size() - of)}; };
    if ((self & distance) != 0) return group.Send(round, self - distance, subtree(self));
    if (self + distance < group.size())
      group.Receive(round, self + distance, subtree(self + distance));
  }
}

Shape DoublingShape(int size) {
  return {.rounds = Doublings(size),
          .slices_held = size,
          .messages = Doublings(size),
          .volume = OthersShare(size)};
}

}  // namespace

const Pattern kGatherDirectly = {Directly, DirectShape};
const Pattern kGatherAlongChain = {AlongChain, ChainShape};
const Pattern kGatherByDoubling = {ByDoubling, DoublingShape};

}  // namespace sccl
