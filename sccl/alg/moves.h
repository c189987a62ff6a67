// Nests the algorithms' patterns over the tiers and joins an operation's phases.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "sccl/alg/recipe.h"
#include "sccl/alg/schedule.h"
#include "sccl/alg/units.h"

namespace sccl {

// One end of one message, in terms of ranks and units.
struct Move {
  enum class Kind : uint8_t {
    kGive,     // Sends units that this rank is then done with.
    kShare,    // Sends units that it keeps.
    kReceive,  // Reduces what arrives with its own values, unless that is final.
    kHold,     // As Group::Hold.
    kRelay,    // Receives final values, some of which it only passes on.
  };

  bool sends() const { return kind == Kind::kGive || kind == Kind::kShare; }

  uint32_t round;  // Of the send.
  int peer;
  int order;  // Of the peer in a reduction, this rank's being 0.
  // In Moves::units. Moves that are to be one step have the same list.
  uint32_t first_unit;
  uint32_t unit_count;
  Kind kind;
  Stage stage;
};

// One rank's messages in one segment, of any length. Those with no unit are left out.
struct Moves {
  std::span<const uint32_t> UnitsOf(const Move& move) const {
    return std::span(units).subspan(move.first_unit, move.unit_count);
  }

  std::vector<Move> moves;  // By round, and a round's sends first.
  std::vector<uint32_t> units;
  // The same on all ranks.
  uint32_t reducing_rounds = 0;
  uint32_t rounds = 0;
};

Moves ListMoves(const Recipe& recipe, const Units& units, const Call& call, int rank);

}  // namespace sccl
