#pragma once

#include <optional>
#include <string_view>
#include <vector>

namespace sccl::explain {

inline constexpr int kMostRanks = 1 << 16;

// The sizes of groups, from a list such as "8,8,4", "4x8" or "2x8,4". A lone number counts the
// groups, which share `members` as evenly as they can, or have one each if that is 0. Empty if the
// text is malformed, a group would be empty, or there would be over kMostRanks members.
std::optional<std::vector<int>> ParseGroups(std::string_view text, int members);

}  // namespace sccl::explain
