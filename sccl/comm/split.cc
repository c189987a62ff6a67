#include "sccl/comm/split.h"

#include <algorithm>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/time/clock.h"
#include "sccl/bootstrap/rendezvous.h"
#include "sccl/core/status.h"
#include "sccl/dfx/diagnosis.h"
#include "sccl/os/clock.h"

namespace sccl {
namespace {

constexpr absl::Duration kGrace = absl::Milliseconds(500);

// Adds to `interruption` that the parent has failed, or one of its `ranks` is gone or has withdrawn
// from split `number`. That may have been after its part was done, so the others get a moment to
// finish theirs.
std::function<absl::Status()> UnlessAnyIsLost(const Communicator& parent, uint64_t number,
                                              std::vector<int> ranks,
                                              std::function<absl::Status()> interruption) {
  return [&board = parent.board(), number, ranks = std::move(ranks),
          interruption = std::move(interruption), loss = absl::Status(),
          deadline = absl::InfiniteDuration()]() mutable {
    for (auto rank = ranks.begin(); loss.ok() && rank != ranks.end(); ++rank) {
      const RankEntry& entry = board.entry(*rank);
      loss = board.failure();
      loss.Update(entry.Withdrawal(number));
      if (entry.presence() != Presence::kPresent) {
        loss.Update(absl::AbortedError(DescribeDeparture(board.ReadAll(), *rank)));
      }
      if (!loss.ok()) deadline = Uptime() + kGrace;
    }
    return Uptime() >= deadline ? loss : interruption();
  };
}

// A meeting of some of the parent's ranks, at the listeners that its rank `leader` already has.
Site SiteWithin(const Communicator& parent, std::string_view name, int leader) {
  Site site{absl::StrCat(name, " of ", parent.wiring().id), std::nullopt,
            parent.blueprint().site.whereabouts};
  if (!parent.wiring().network) return site;
  const Network::Options& network = parent.wiring().network->options();
  Venue& venue = site.venue.emplace();
  venue.secret = network.secret;
  venue.door = site.meeting;
  venue.advice = "SCCL_SOCKET_IFNAME chooses the interface";
  venue.open = [&network] { return network.listeners; };
  venue.locate = [&network, leader] { return network.peers[leader].addresses; };
  return site;
}

// `number` is the split's, or 0.
absl::StatusOr<std::shared_ptr<Communicator>> CreateChild(const Communicator& parent,
                                                          uint64_t number,
                                                          std::span<const int> ranks,
                                                          Blueprint child) {
  const auto self = std::ranges::find(ranks, parent.position().rank);
  if (self == ranks.end()) return nullptr;
  child.site = SiteWithin(parent, child.site.meeting, ranks[0]);
  child.position = {static_cast<int>(self - ranks.begin()), static_cast<int>(ranks.size())};
  child.device = parent.blueprint().device;
  child.is_world = false;
  child.parent_rank = *self;
  child.crowded = parent.wiring().geography.media.crowded;
  child.interruption =
      UnlessAnyIsLost(parent, number, {ranks.begin(), ranks.end()}, std::move(child.interruption));
  return Communicator::Create(std::move(child));
}

// The parent's ranks that have this rank's colour, in their new order.
absl::StatusOr<std::vector<int>> FindFellows(const Communicator& parent, uint64_t number, int color,
                                             int key, const Blueprint& child) {
  std::vector<int> everyone(parent.position().size);
  std::iota(everyone.begin(), everyone.end(), 0);
  const Site site = SiteWithin(parent, absl::StrCat("split ", number), 0);
  Rendezvous rendezvous({site.meeting, parent.position(),
                         child.settings.value_or(parent.settings()).connect_timeout,
                         UnlessAnyIsLost(parent, number, everyone, child.interruption),
                         site.venue ? &*site.venue : nullptr});
  absl::StatusOr<Contribution> choice = Contribution{absl::StrCat(color, " ", key), {}};
  if (!child.settings.ok()) choice = child.settings.status();
  SCCL_ASSIGN_OR_RETURN(const std::vector<Packet> choices, rendezvous.Exchange(choice));

  std::vector<int> keys(choices.size());
  std::vector<int> fellows;
  for (const int rank : everyone) {
    const std::pair<std::string, std::string> words = absl::StrSplit(choices[rank].bytes, ' ');
    if (color != kNoColor && words.first == absl::StrCat(color) &&
        absl::SimpleAtoi(words.second, &keys[rank])) {
      fellows.push_back(rank);
    }
  }
  std::ranges::stable_sort(fellows, {}, [&](int rank) { return keys[rank]; });
  return fellows;
}

// A rank that gives up closes its sockets first and says why on the parent's board next. Gives that
// reason in place of `symptom`, unless a rank is gone altogether.
absl::Status FindCause(const Board& board, uint64_t number, const absl::Status& symptom) {
  for (const absl::Duration deadline = Uptime() + kGrace; Uptime() < deadline;) {
    bool any_gone = board.failed();
    for (int rank = 0; rank < board.position().size; ++rank) {
      any_gone |= board.entry(rank).presence() != Presence::kPresent;
      absl::Status reason = board.entry(rank).Withdrawal(number);
      if (!reason.ok() && !absl::IsAborted(reason)) return reason;
    }
    if (any_gone) break;
    absl::SleepFor(absl::Milliseconds(1));
  }
  return symptom;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Communicator>> Split(const Communicator& parent, uint64_t number,
                                                    int color, int key, Blueprint child) {
  child.site.meeting = absl::StrCat("color ", color, " of split ", number);
  if (child.name.empty()) {
    child.name = absl::StrCat(parent.blueprint().name, "/split", number, ".", color);
  }
  const absl::StatusOr<std::vector<int>> fellows = FindFellows(parent, number, color, key, child);
  auto created = fellows.ok() ? CreateChild(parent, number, *fellows, child) : fellows.status();
  if (created.ok()) return created;
  parent.board().own().Withdraw(number, created.status());
  if (!absl::IsAborted(created.status()) || !child.interruption().ok()) return created;
  return FindCause(parent.board(), number, created.status());
}

absl::StatusOr<std::shared_ptr<Communicator>> CreateFromRanks(const Communicator& parent,
                                                              std::span<const int> ranks,
                                                              Blueprint child) {
  child.site.meeting = absl::StrCat("ranks ", absl::StrJoin(ranks, " "));
  if (child.name.empty()) child.name = absl::StrCat(parent.blueprint().name, "/subset");
  return CreateChild(parent, /*number=*/0, ranks, std::move(child));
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
