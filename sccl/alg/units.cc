#include "sccl/alg/units.h"

#include <algorithm>
#include <numeric>

namespace sccl {
namespace {

bool Precedes(Rail a, Rail b) {
  return int64_t{a.numerator} * b.denominator < int64_t{b.numerator} * a.denominator;
}

// Every rank has a block to own, but a vector need only be cut for the smallest group.
std::span<const int> SizesToCutFor(const Hierarchy::Tier& tier, const Recipe& recipe,
                                   Operation operation) {
  const std::span<const int> sizes = tier.sizes;
  if (recipe.Any(&Algorithm::concatenates)) return sizes;
  return OnOneVector(operation) ? sizes.first(1) : sizes.last(1);
}

// A rail where each member starts, in groups of each of `sizes`.
std::vector<Rail> RailsThrough(std::span<const int> sizes) {
  std::vector<Rail> rails;
  for (const int size : sizes) {
    for (int member = 0; member < size; ++member) rails.push_back({member, size});
  }
  if (sizes.size() == 1) return rails;
  std::ranges::sort(rails, Precedes);
  const auto same = [](Rail a, Rail b) { return !Precedes(a, b) && !Precedes(b, a); };
  rails.erase(std::ranges::unique(rails, same).begin(), rails.end());
  return rails;
}

// From a rail to the next, around the circle.
double Width(std::span<const Rail> rails, size_t index) {
  const Rail from = rails[index];
  const bool last = index + 1 == rails.size();
  const Rail to = last ? Rail{rails[0].numerator + rails[0].denominator, rails[0].denominator}
                       : rails[index + 1];
  return static_cast<double>(int64_t{to.numerator} * from.denominator -
                             int64_t{from.numerator} * to.denominator) /
         static_cast<double>(int64_t{to.denominator} * from.denominator);
}

}  // namespace

bool Units::AreFewEnough(const Recipe& recipe, Operation operation) {
  double cells = 1;
  for (const Hierarchy::Tier& tier : recipe.hierarchy->tiers()) {
    const std::span<const int> sizes = SizesToCutFor(tier, recipe, operation);
    cells *= std::reduce(sizes.begin(), sizes.end());
  }
  return cells <= std::max(16.0 * recipe.hierarchy->ranks(), 0x1p18);
}

Units::Units(const Recipe& recipe, const Call& call) {
  const Hierarchy& hierarchy = *recipe.hierarchy;
  const bool blocks = !OnOneVector(call.signature.operation);
  size_t cells = 1;
  for (size_t t = recipe.tiers(); t-- > 0;) {
    const Hierarchy::Tier& tier = hierarchy.tiers()[t];
    const int root = hierarchy.MemberOver(call.signature.root, t);
    const int group = tier.GroupOf(root);
    root_rails_[t] = {root - tier.first[group], tier.SizeOf(group)};

    const Choice choice = recipe.At(t);

    if (choice.form != Form::kSliced) {
      rails_[t] = {root_rails_[t]};
    } else if (choice.algorithm->two_slices) {
      rails_[t] = {{0, 2}, {1, 2}};
    } else {
      rails_[t] = RailsThrough(SizesToCutFor(tier, recipe, call.signature.operation));
    }
    cells_above_[t] = cells;
    cells *= rails_[t].size();
  }
  first_units_.resize(cells + 1);
  AddUnits(hierarchy, blocks);
  BoundScratch(recipe, call);
}

void Units::AddUnits(const Hierarchy& hierarchy, bool blocks) {
  const size_t tiers = hierarchy.tiers().size();
  std::array<size_t, kLevels> indices = {};
  for (size_t cell = 0; cell + 1 < first_units_.size(); ++cell) {
    int member = 0;
    double share = 1;
    bool filled = true;
    for (size_t t = tiers; t-- > 0;) {
      const Hierarchy::Tier& tier = hierarchy.tiers()[t];
      const size_t index = indices[t];
      const int size = tier.SizeOf(member);
      const int holder = rails_[t][index].HolderAmong(size);
      member = tier.first[member] + holder;
      if (!blocks) {
        share *= Width(rails_[t], index);
      } else if (index > 0 && rails_[t][index - 1].HolderAmong(size) == holder) {
        filled = false;  // A block takes the first rail through its owner.
      }
    }
    if (filled) owners_.push_back(hierarchy.RankAt(member));
    if (!blocks) shares_.push_back(share);
    largest_share_ = std::max(largest_share_, share);
    first_units_[cell + 1] = count();
    for (size_t t = tiers; t-- > 0;) {
      if (++indices[t] < rails_[t].size()) break;
      indices[t] = 0;
    }
  }
}

std::vector<uint32_t> Units::FirstRails(size_t tier, int members) const {
  std::vector<uint32_t> first(members + 1);
  for (const Rail rail : rails_[tier]) ++first[rail.HolderAmong(members) + 1];
  for (int member = 0; member < members; ++member) first[member + 1] += first[member];
  return first;
}

void Units::BoundScratch(const Recipe& recipe, const Call& call) {
  const Phases phases(call.signature.operation);
  uint64_t tracks = 1;  // That one rank is on.
  for (size_t t = 0; t < recipe.tiers(); ++t) {
    const Choice choice = recipe.At(t);
    uint64_t most_rails = 0, held = 0, set_aside = 0, relayed = 0;
    for (const int size : recipe.hierarchy->tiers()[t].sizes) {
      const std::vector<uint32_t> first = FirstRails(t, size);
      uint64_t rails = 0;
      for (int member = 0; member < size; ++member)
        rails = std::max<uint64_t>(rails, first[member + 1] - first[member]);
      most_rails = std::max(most_rails, rails);
      const uint64_t slice = tracks * rails * cells_above_[t];
      const Pattern* pattern = choice.form == Form::kExchange ? choice.algorithm->exchange
                                                              : choice.algorithm->reduce_scatter;
      const Shape shape = size > 1 ? pattern->shape(size) : Shape{.slices_held = 1};
      held = std::max(held, slice * shape.slices_held);
      set_aside = std::max(set_aside, slice * shape.slices_set_aside);
      if (size > 1) relayed = slice * choice.algorithm->gather->shape(size).slices_held;
    }
    // A higher tier works in the places of the first one's results.
    if (t == 0) most_partials_ = std::min<uint64_t>(held, count());
    most_partials_ += set_aside;
    most_spare_ = t == 0 ? std::min<uint64_t>(relayed, count()) : count();
    tracks *= most_rails;
  }
  if (!phases.reduce_scatter) most_partials_ = 0;
  if (!call.info().rooted() || recipe.WholeFrom(0)) most_spare_ = 0;
}

}  // namespace sccl
