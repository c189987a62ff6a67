#pragma once

#include <string_view>

#include "sccl/alg/schedule.h"
#include "sccl/core/call.h"

namespace sccl {

// A pure function from a call to one rank's schedule. It looks at the call's shape, never at its
// addresses, and what it sends depends only on facts that all ranks share.
struct Algorithm {
  std::string_view name;
  bool (*serves)(Operation operation);
  void (*build)(const Call& call, Position position, Schedule& schedule);
};

extern const Algorithm kOneShot;
extern const Algorithm kTwoShot;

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
