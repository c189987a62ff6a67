#include "cli/explain/groups.h"

#include <algorithm>
#include <cstdint>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

namespace sccl::explain {
namespace {

bool ParseCount(std::string_view text, int& count) {
  return absl::SimpleAtoi(text, &count) && count >= 1 && count <= kMostRanks;
}

}  // namespace

std::optional<std::vector<int>> ParseGroups(std::string_view text, int members) {
  std::vector<int> sizes;
  if (int groups; ParseCount(text, groups)) {
    if (members == 0) members = groups;
    if (members < groups) return std::nullopt;
    sizes.assign(groups, members / groups);
    std::fill_n(sizes.begin(), members % groups, members / groups + 1);
    return sizes;
  }
  int64_t total = 0;
  for (const std::string_view item : absl::StrSplit(text, ',')) {
    const size_t times = item.find_first_of("xX");
    int repeats = 1;
    int size = 0;
    if (times != item.npos && !ParseCount(item.substr(0, times), repeats)) return std::nullopt;
    if (!ParseCount(times == item.npos ? item : item.substr(times + 1), size)) return std::nullopt;
    total += int64_t{repeats} * size;
    if (total > kMostRanks) return std::nullopt;
    sizes.insert(sizes.end(), repeats, size);
  }
  return sizes;
}

}  // namespace sccl::explain
