#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <numeric>

#include "absl/strings/str_join.h"
#include "cli/explain/groups.h"

// What is accepted is within the limits, and reads back the same when written out in full.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using sccl::explain::ParseGroups;
  const auto sizes =
      ParseGroups({reinterpret_cast<const char*>(data), size}, size % 2 == 0 ? 24 : 0);
  if (!sizes) return 0;
  const int64_t total = std::accumulate(sizes->begin(), sizes->end(), int64_t{0});
  if (sizes->empty() || std::ranges::min(*sizes) < 1 || total > sccl::explain::kMostRanks)
    std::abort();
  if (ParseGroups("1x" + absl::StrJoin(*sizes, ","), 0) != sizes) std::abort();
  return 0;
}
