// Turns moves into steps, by following where each unit's values are and how far they are reduced.
#pragma once

#include <cstdint>
#include <span>

#include "sccl/alg/moves.h"
#include "sccl/alg/schedule.h"
#include "sccl/alg/units.h"

namespace sccl {

// A unit's elements in one segment.
struct Piece {
  uint64_t input = 0;
  uint64_t output = 0;
  uint64_t count = 0;
};

// The elements of scratch that are spoken for.
struct ScratchUse {
  uint64_t partials = 0;
  uint64_t spare = 0;
};

// Appends the steps, though not always in the order of their rounds. They take scratch from beyond
// `scratch`, which grows.
void WriteSteps(const Moves& moves, const Units& units, std::span<const Piece> pieces,
                const Call& call, int rank, ScratchUse& scratch, Schedule& schedule);

}  // namespace sccl
