// Cuts a call's data into units, the smallest pieces that travel together.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "sccl/alg/recipe.h"
#include "sccl/core/call.h"

namespace sccl {

// A point between 0 and 1. The members of a group divide that interval evenly, and so a rail passes
// through exactly one member of every group, whatever its size. A tier's algorithm brings a rail's
// data to those members, and they make up a group of the next tier.
struct Rail {
  int HolderAmong(int members) const {
    return static_cast<int>(int64_t{numerator} * members / denominator);
  }

  int numerator;
  int denominator;
};

// A unit takes one rail at each tier, and its owner is the rank on all of them. It is that rank's
// block if the operation has blocks, and otherwise a slice of the vector. Units are numbered in the
// order of their rails, the lowest tier's first.
class Units {
 public:
  Units(const Recipe& recipe, const Call& call);

  // False for groups so unequal that their rails would combine in far more ways than there are
  // ranks.
  static bool AreFewEnough(const Recipe& recipe, Operation operation);

  uint32_t count() const { return static_cast<uint32_t>(owners_.size()); }
  int OwnerOf(uint32_t unit) const { return owners_[unit]; }
  // Its part of the vector. Only for operations on one.
  double ShareOf(uint32_t unit) const { return shares_[unit]; }
  double largest_share() const { return largest_share_; }

  std::span<const Rail> RailsOf(size_t tier) const { return rails_[tier]; }
  // For each member of a group of `members`, its first rail; then the number of rails.
  std::vector<uint32_t> FirstRails(size_t tier, int members) const;

  // A *track* is a choice of rails at the tiers below one, and is 0 at tier 0. This gives the track
  // at the next tier.
  size_t Extend(size_t tier, size_t track, uint32_t rail) const {
    return track * rails_[tier].size() + rail;
  }
  // The first unit on `track` and `rail`, which may be one past the last.
  uint32_t FirstUnit(size_t tier, size_t track, uint32_t rail) const {
    return first_units_[Extend(tier, track, rail) * cells_above_[tier]];
  }

  // The rail through the call's root.
  Rail RootRail(size_t tier) const { return root_rails_[tier]; }

  // The most units that any rank has in scratch at once.
  uint64_t most_partials() const { return most_partials_; }
  uint64_t most_spare() const { return most_spare_; }

 private:
  void AddUnits(const Hierarchy& hierarchy, bool blocks);
  void BoundScratch(const Recipe& recipe, const Call& call);

  std::array<std::vector<Rail>, kLevels> rails_;
  std::array<Rail, kLevels> root_rails_ = {};
  std::array<size_t, kLevels> cells_above_ = {};  // A cell is a choice of rails at all tiers.
  std::vector<uint32_t> first_units_;             // By cell. Not every cell has a block.
  std::vector<int> owners_;
  std::vector<double> shares_;
  double largest_share_ = 0;
  uint64_t most_partials_ = 0;
  uint64_t most_spare_ = 0;
};

}  // namespace sccl
