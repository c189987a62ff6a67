// Full mesh: every slice goes straight to its owner, all in one round.

#include "sccl/alg/algorithms/built_in.h"

namespace sccl {
namespace {

void Record(Group& group) {
  const int self = group.self();
  for (int k = 1; k < group.size(); ++k) group.Send(0, self + k, {self + k});
  for (int k = 1; k < group.size(); ++k) group.Receive(0, self + k, {self});
}

Shape ShapeOf(int size) {
  return {.rounds = 1,
          .slices_held = 1,
          .messages = size - 1,
          .volume = OthersShare(size),
          .raw_volume = OthersShare(size),
          .senders = size - 1,
          .children = size - 1};
}

void RecordExchange(Group& group) {
  const Slices all = {0, group.size()};
  for (int k = 1; k < group.size(); ++k) group.Send(0, group.self() + k, all);
  for (int k = 1; k < group.size(); ++k) group.Receive(0, group.self() + k, all);
}

Shape ExchangeShape(int size) {
  Shape shape = ShapeOf(size);
  shape.volume = shape.raw_volume = size - 1;
  return shape;
}

}  // namespace

const Pattern kMeshPattern = {Record, ShapeOf};
const Pattern kMeshExchange = {RecordExchange, ExchangeShape};

const Algorithm kFullMesh = {.name = "fullmesh",
                             .serves = AnyCollective,
                             .reduce_scatter = &kMeshPattern,
                             .exchange = &kMeshExchange,
                             .strict = true};

}  // namespace sccl
