// Values that record which ranks' inputs they are made of, and in which order.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace sccl {

// Equal trees have one number, and so give the same bits. Rank r's own input is tree r.
class Trees {
 public:
  explicit Trees(int ranks) : ranks_(ranks) {}

  // The strict tree over `operands`, in their order.
  int Reduce(std::span<const int> operands) {
    if (operands.size() == 1) return operands[0];
    const size_t split = std::bit_floor(operands.size() - 1);
    const int left = Reduce(operands.first(split));
    const int right = Reduce(operands.subspan(split));
    // Every operator commutes.
    const std::pair<int, int> children = std::minmax(left, right);
    const auto [known, added] =
        numbers_.try_emplace(children, ranks_ + static_cast<int>(joins_.size()));
    if (added) joins_.push_back(children);
    return known->second;
  }

  bool HasEveryRankOnce(int tree) {
    const auto [known, added] = complete_.try_emplace(tree, false);
    if (added) {
      std::vector<bool> seen(ranks_);
      known->second = Visit(tree, seen) && std::ranges::count(seen, true) == ranks_;
    }
    return known->second;
  }

 private:
  // False at the first rank that is seen again.
  bool Visit(int tree, std::vector<bool>& seen) const {
    if (tree >= ranks_)
      return Visit(joins_[tree - ranks_].first, seen) && Visit(joins_[tree - ranks_].second, seen);
    if (seen[tree]) return false;
    seen[tree] = true;
    return true;
  }

  int ranks_;
  std::vector<std::pair<int, int>> joins_;
  absl::flat_hash_map<std::pair<int, int>, int> numbers_;
  absl::flat_hash_map<int, bool> complete_;
};

// A tree over one element of the ranks' inputs.
struct Symbol {
  static constexpr int kUnset = -1;

  bool operator==(const Symbol&) const = default;

  int tree = kUnset;
  int block = 0;  // The rank that it is meant for, if the input is split.
  uint32_t column = 0;
};

}  // namespace sccl
