#include "sccl/comm/survivors.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "sccl/dfx/diagnosis.h"

namespace sccl {

absl::StatusOr<std::vector<int>> FindSurvivors(std::span<const RankState> ranks,
                                               std::span<const int> excluded) {
  std::vector<int> running;
  std::vector<int> silent;
  std::vector<int> left;
  size_t dead = 0;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    const RankState& state = ranks[rank];
    if (state.presence == Presence::kDied) {
      ++dead;
    } else if (state.presence == Presence::kLeft) {
      left.push_back(rank);
    } else if (std::ranges::find(excluded, rank) == excluded.end()) {
      (state.stopped || state.outdated ? silent : running).push_back(rank);
    }
  }
  // A rank that has left may have gone on already, in a majority that counted those now dead.
  const size_t electorate = ranks.size() - (left.empty() ? dead : 0);
  if (2 * running.size() > electorate) return running;

  std::string text = absl::StrCat("the ranks that answer are ", running.size(), " of ", electorate,
                                  ", and only a majority may go on");
  if (!silent.empty()) absl::StrAppend(&text, "; stopped or out of reach: ", DescribeRanks(silent));
  if (!left.empty()) absl::StrAppend(&text, "; left, and perhaps going on: ", DescribeRanks(left));
  const bool hopeful = 2 * (running.size() + silent.size()) > electorate;
  return hopeful ? absl::UnavailableError(text) : absl::AbortedError(text);
}

}  // namespace sccl
