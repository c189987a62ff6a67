// One-shot: every block goes straight to each rank that needs it, in a single exchange.

#include "sccl/alg/algorithms/built_in.h"
#include "sccl/alg/algorithms/direct.h"

namespace sccl {
namespace {

void AddSends(const Call& call, Position position, Schedule& schedule) {
  const int self = position.rank;
  const Stage stage = call.info().reduces ? Stage::kRaw : Stage::kFinal;
  const bool keeps_own = !call.info().reduces && call.HasOutput(self);
  const auto start = [&](int rank) -> Schedule& {
    const Block block = call.InputBlock(self, rank);
    return schedule.AddStep(0, stage, stage, block.count).From(Endpoint::Input(block.offset));
  };
  const auto own_place = [&] { return Endpoint::Output(call.OutputBlock(self, self).offset); };

  if (call.info().split_input) {
    ForEachPeer(position, [&](int peer) { start(peer).To(Endpoint::Peer(peer)); });
    if (keeps_own) start(self).To(own_place());
  } else if (call.info().to_root && self != call.signature.root) {
    start(self).To(Endpoint::Peer(call.signature.root));
  } else if (keeps_own || (!call.info().to_root && position.size > 1)) {
    start(self);  // One step for all, so that the input is read once.
    if (keeps_own) schedule.To(own_place());
    ForEachPeer(position, [&](int peer) {
      if (call.HasOutput(peer)) schedule.To(Endpoint::Peer(peer));
    });
  }
}

void AddReceives(const Call& call, Position position, Schedule& schedule) {
  const int self = position.rank;
  if (call.info().reduces) {
    AddReduction(schedule, 1, position, call.InputBlock(self, self)).To(Endpoint::Output(0));
    return;
  }
  ForEachPeer(position, [&](int peer) {
    if (!call.HasInput(peer)) return;
    const Block block = call.OutputBlock(self, peer);
    schedule.AddStep(1, Stage::kFinal, Stage::kFinal, block.count)
        .From(Endpoint::Peer(peer))
        .To(Endpoint::Output(block.offset));
  });
}

void Build(const Call& call, Position position, Schedule& schedule) {
  if (call.HasInput(position.rank)) AddSends(call, position, schedule);
  if (call.HasOutput(position.rank)) AddReceives(call, position, schedule);
  if (!call.info().rooted() && call.info().split_input == call.info().split_output) {
    schedule.set_overwrites_what_it_sends();
  }
}

}  // namespace

const Algorithm kOneShot = {.name = "one-shot",
                            .serves = AnyCollective,
                            .reduce_scatter = &kMeshPattern,
                            .exchange = &kMeshExchange,
                            .strict = true,
                            .build = Build};

}  // namespace sccl
