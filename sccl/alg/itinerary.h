// All of one rank's part in a call. A long call is cut into segments, each a small collective of
// its own, which bounds the scratch and lets one segment's rounds overlap another's.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "sccl/alg/schedule.h"

namespace sccl {

struct Itinerary {
  // Segments under way at once, each with scratch of its own.
  static constexpr uint32_t kLanes = 4;

  // `repeats` consecutive segments that have one schedule.
  struct Pass {
    Schedule schedule;
    uint64_t repeats = 1;
  };

  // Segment s runs its round r at tick s * stagger() + r, and within a tick the older segment goes
  // first. All ranks thus use their links in one order.
  uint32_t stagger() const { return rounds / kLanes + 1; }

  std::string algorithm;  // Canonical, as SCCL_ALGO would ask for it.
  // One-shot or two-shot: one segment, at most three rounds, no scratch and no extents.
  bool direct = false;
  std::vector<Pass> passes;
  // In segment s, ranges of the input and output lie s * advance elements further on.
  uint64_t advance = 0;
  uint32_t rounds = 0;  // More than any round of any rank. The same on all ranks.
};

}  // namespace sccl
