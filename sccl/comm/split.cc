#include "sccl/comm/split.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "sccl/bootstrap/rendezvous.h"
#include "sccl/core/status.h"
#include "sccl/dfx/diagnosis.h"
#include "sccl/os/clock.h"

namespace sccl {
namespace {

// Adds to `interruption` the death of any of the parent's `ranks`. A rank may exit as soon as its
// own part is done, so the others get a moment to finish theirs.
std::function<absl::Status()> UnlessAnyDies(const Communicator& parent, std::vector<int> ranks,
                                            std::function<absl::Status()> interruption) {
  return [&board = parent.board(), ranks = std::move(ranks), interruption = std::move(interruption),
          deadline = absl::InfiniteDuration()]() mutable {
    const auto dead = std::ranges::find(ranks, Presence::kDied,
                                        [&](int rank) { return board.entry(rank).presence(); });
    if (dead != ranks.end()) deadline = std::min(deadline, Uptime() + absl::Milliseconds(500));
    if (Uptime() >= deadline) return absl::AbortedError(DescribeDeparture(board.ReadAll(), *dead));
    return interruption();
  };
}

absl::StatusOr<std::shared_ptr<Communicator>> CreateChild(const Communicator& parent,
                                                          std::span<const int> ranks,
                                                          Blueprint child) {
  const auto self = std::ranges::find(ranks, parent.position().rank);
  if (self == ranks.end()) return nullptr;
  absl::StrAppend(&child.meeting, " of ", parent.wiring().id);
  child.position = {static_cast<int>(self - ranks.begin()), static_cast<int>(ranks.size())};
  child.device = parent.blueprint().device;
  child.is_world = false;
  child.parent_rank = *self;
  child.crowded = parent.wiring().crowded;
  child.interruption =
      UnlessAnyDies(parent, {ranks.begin(), ranks.end()}, std::move(child.interruption));
  return Communicator::Create(std::move(child));
}

}  // namespace

absl::StatusOr<std::shared_ptr<Communicator>> Split(const Communicator& parent, uint64_t number,
                                                    int color, int key, Blueprint child) {
  std::vector<int> everyone(parent.position().size);
  std::iota(everyone.begin(), everyone.end(), 0);
  Rendezvous rendezvous({absl::StrCat("split ", number, " of ", parent.wiring().id),
                         parent.position(),
                         child.settings.value_or(parent.settings()).connect_timeout,
                         UnlessAnyDies(parent, everyone, child.interruption)});
  absl::StatusOr<Contribution> choice = Contribution{absl::StrCat(color, " ", key), {}};
  if (!child.settings.ok()) choice = child.settings.status();
  SCCL_ASSIGN_OR_RETURN(const std::vector<Packet> choices, rendezvous.Exchange(choice));
  if (color == kNoColor) return nullptr;

  std::vector<int> keys(choices.size());
  std::vector<int> ranks;
  for (const int rank : everyone) {
    const std::pair<std::string, std::string> words = absl::StrSplit(choices[rank].bytes, ' ');
    if (words.first == absl::StrCat(color) && absl::SimpleAtoi(words.second, &keys[rank]))
      ranks.push_back(rank);
  }
  std::ranges::stable_sort(ranks, {}, [&](int rank) { return keys[rank]; });
  child.meeting = absl::StrCat("color ", color, " of split ", number);
  if (child.name.empty())
    child.name = absl::StrCat(parent.blueprint().name, "/split", number, ".", color);
  return CreateChild(parent, ranks, std::move(child));
}

absl::StatusOr<std::shared_ptr<Communicator>> CreateFromRanks(const Communicator& parent,
                                                              std::span<const int> ranks,
                                                              Blueprint child) {
  child.meeting = absl::StrCat("ranks ", absl::StrJoin(ranks, " "));
  if (child.name.empty()) child.name = absl::StrCat(parent.blueprint().name, "/subset");
  return CreateChild(parent, ranks, std::move(child));
}

absl::Status CheckRankList(std::span<const int> ranks, int parent_size) {
  std::vector<bool> listed(parent_size);
  for (size_t i = 0; i < ranks.size(); ++i) {
    if (ranks[i] < 0 || ranks[i] >= parent_size || listed[ranks[i]]) {
      return absl::InvalidArgumentError(absl::StrCat("ranks[", i, "] is ", ranks[i],
                                                     "; expected one of 0 to ", parent_size - 1,
                                                     " that is not yet listed"));
    }
    listed[ranks[i]] = true;
  }
  return absl::OkStatus();
}

}  // namespace sccl
