// Proves a collective's itineraries right by running them on symbols. Time and memory grow with the
// elements of all ranks, so counts should be small.
#pragma once

#include <cstdint>
#include <span>

#include "absl/status/statusor.h"
#include "sccl/alg/itinerary.h"
#include "sccl/core/call.h"

namespace sccl {

struct Proof {
  bool strict = true;  // Every element is reduced by the strict tree.
  // The most elements of scratch in any rank's lane.
  uint64_t partials = 0;
  uint64_t spare = 0;
};

// Takes one call, whose input blocks must not overlap, and one itinerary for each rank. Shows that,
// both in place and out of place:
//
// - every rule of schedule.h holds;
// - each result counts every input once, and ranks that share a result get it by the same tree;
// - a rank with an output hears, at least indirectly, from every rank with an input, even if no
//   element moves, which makes a barrier one and lets every mismatch be seen;
// - the lanes do not deadlock on links without slack.
//
// A failure is kInternal, and names the rank, the round and the rule.
absl::StatusOr<Proof> Verify(std::span<const Call> calls, std::span<const Itinerary> itineraries);

}  // namespace sccl
