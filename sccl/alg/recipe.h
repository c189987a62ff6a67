// Everything that the selector decides about a call. It is the same on all ranks.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "sccl/alg/algorithm.h"
#include "sccl/alg/hierarchy.h"
#include "sccl/config/algorithm_request.h"

namespace sccl {

// How a group shares out one vector. An operation with a block per rank is always sliced.
enum class Form : uint8_t {
  kSliced,    // Every member owns a slice.
  kWhole,     // One member owns it all, so the pattern is the tree of that member's slice.
  kExchange,  // By Algorithm::exchange. Only at the top tier, and without a root.
};

struct Choice {
  const Algorithm* algorithm = nullptr;
  Form form = Form::kSliced;
};

// An operation is those of these phases that it has, in this order.
struct Phases {
  explicit constexpr Phases(Operation operation)
      : reduce_scatter(InfoOf(operation).reduces || operation == Operation::kBarrier),
        gather(InfoOf(operation).to_root),
        scatter(InfoOf(operation).from_root),
        all_gather(!InfoOf(operation).to_root && !InfoOf(operation).split_input) {}

  bool reduce_scatter;
  bool gather;
  bool scatter;
  bool all_gather;
};

struct Recipe {
  size_t tiers() const { return hierarchy->tiers().size(); }

  Choice At(size_t tier) const {
    Choice choice = by_level[hierarchy->tiers()[tier].level];
    if (choice.form == Form::kExchange && tier + 1 < tiers()) choice.form = Form::kWhole;
    return choice;
  }

  // Whether `flag` is set in the algorithm of any tier.
  bool Any(bool Algorithm::* flag) const {
    for (size_t tier = 0; tier < tiers(); ++tier) {
      if (At(tier).algorithm->*flag) return true;
    }
    return false;
  }

  // Whether all data is with one member of each group, from `tier` up.
  bool WholeFrom(size_t tier) const {
    for (; tier < tiers(); ++tier) {
      if (At(tier).form == Form::kSliced) return false;
    }
    return true;
  }

  bool direct() const { return At(0).algorithm->build != nullptr; }

  const Hierarchy* hierarchy = nullptr;
  std::array<Choice, kLevels> by_level = {};
  uint64_t segments = 1;  // More are cut if the scratch demands it.

  // If set, all but `first_share` of the data crosses the levels in this hierarchy's order.
  const Hierarchy* second_hierarchy = nullptr;
  double first_share = 1;
};

}  // namespace sccl
