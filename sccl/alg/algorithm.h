// What an algorithm is. Most are a reduce-scatter within one group of any size; the composer
// derives every operation from that, and nests it over hosts and pods.
#pragma once

#include <bit>
#include <string_view>

#include "sccl/alg/group.h"
#include "sccl/alg/schedule.h"
#include "sccl/core/call.h"

namespace sccl {

// A pattern in figures, for its busiest member. Amounts of data are in whole vectors. The first
// three must be right; the others only feed the cost model.
struct Shape {
  int rounds = 0;
  int slices_held = 0;  // At most this many are in scratch at once, this member's own included.
  int slices_set_aside = 0;  // By Group::Hold, besides those.
  int messages = 0;
  double volume = 0;
  double raw_volume = 0;  // The part of the volume that is untouched.
  double path = 0;        // What moves in sequence on the longest path, if more than the volume.
  int senders = 1;        // Members that may send to this one at the same time.
  int children = 1;       // Members from which a slice's owner receives that slice.
  bool halves = false;    // Each round moves half as much as the one before, twice as far.
};

// Both are pure functions, for groups of two or more.
struct Pattern {
  void (*record)(Group& group) = nullptr;
  Shape (*shape)(int size) = nullptr;
};

// Patterns that bring every member's slice to member 0. A scatter is one of them run backwards.
extern const Pattern kGatherDirectly;
extern const Pattern kGatherAlongChain;
extern const Pattern kGatherByDoubling;

// Sets of operations for Algorithm::serves.
constexpr bool AnyCollective(Operation operation) { return !InfoOf(operation).pairwise; }
constexpr bool IsAlltoAll(Operation operation) {
  return InfoOf(operation).split_input && InfoOf(operation).split_output;
}
constexpr bool AllButAlltoAll(Operation operation) {
  return AnyCollective(operation) && !IsAlltoAll(operation);
}
constexpr bool OnOneVector(Operation operation) {
  const OperationInfo& info = InfoOf(operation);
  return !info.pairwise && !info.split_input && !info.split_output;
}

struct Algorithm {
  std::string_view name;
  // The AlltoAll family needs a pattern that sends each slice straight to its owner, in the round
  // in which the owner sends back.
  bool (*serves)(Operation operation) = AllButAlltoAll;

  // Leaves slice j, reduced, with member j. Run backwards, it is the all-gather.
  const Pattern* reduce_scatter = nullptr;
  // Another reduce-scatter to run backwards instead.
  const Pattern* all_gather = nullptr;
  // For short vectors: leaves all of them the same reduction of all slices.
  const Pattern* exchange = nullptr;
  const Pattern* gather = &kGatherDirectly;

  bool strict = false;      // Its reductions follow the strict tree over the members' numbers.
  bool automatic = true;    // The selector may choose it unasked.
  bool two_slices = false;  // Moves only the slices 0 and size / 2, which are all the data.

  // These shape the whole nest of levels.
  const Algorithm* inner = nullptr;  // For the levels below, unless another is asked for.
  bool overlaps_levels = false;      // Cuts even short data into segments.
  bool concatenates = false;         // Uses all members of unequal groups between the groups.

  // A direct algorithm writes one rank's schedule itself. It looks at the call's shape, never at
  // its addresses. Its patterns only describe it to the cost model.
  void (*build)(const Call& call, Position position, Schedule& schedule) = nullptr;
};

// The doublings from one member to `size` or more.
constexpr int Doublings(int size) { return std::bit_width(static_cast<unsigned>(size - 1)); }

// The part of a vector that is other members' slices.
constexpr double OthersShare(int size) { return (size - 1.0) / size; }

}  // namespace sccl
