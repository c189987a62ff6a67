// Shared by the algorithms that write their own schedules.
#pragma once

#include "sccl/alg/schedule.h"
#include "sccl/core/call.h"

namespace sccl {

// The other ranks, starting after this one, so that ranks do not all turn to rank 0 first.
template <class Visitor>
void ForEachPeer(Position position, Visitor visit) {
  for (int peer = position.rank + 1; peer < position.size; ++peer) visit(peer);
  for (int peer = 0; peer < position.rank; ++peer) visit(peer);
}

// Starts a step that reduces all ranks' raw values in rank order, this rank's being `own`.
inline Schedule& AddReduction(Schedule& schedule, uint32_t round, Position position, Block own) {
  schedule.AddStep(round, Stage::kRaw, Stage::kFinal, own.count);
  for (int rank = 0; rank < position.size; ++rank) {
    schedule.From(rank == position.rank ? Endpoint::Input(own.offset) : Endpoint::Peer(rank));
  }
  return schedule;
}

}  // namespace sccl
