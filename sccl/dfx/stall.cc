// Who holds up a rank that waits.

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sccl/dfx/diagnosis.h"
#include "sccl/dfx/wording.h"

namespace sccl {
namespace {

using dfx_internal::JoinClauses;
using dfx_internal::NameCall;
using dfx_internal::Progress;

struct Blame {
  Finding finding;
  std::string text;
  int holder = kAnySource;  // The rank of this communicator that the wait comes down to.
  // If that one waits elsewhere: the waits from there on, and what they lead to.
  std::vector<Hop> hops = {};
  std::string root_cause = {};
};

bool OnlyWaits(const RankState& state) {
  return state.waiting && !state.stopped && state.presence == Presence::kPresent;
}

bool Runs(const RankState& state) {
  return state.presence == Presence::kPresent && !state.stopped && !state.outdated;
}

std::string NameCallOf(const Hop& hop) {
  return absl::StrCat(hop.number == 0 ? "" : absl::StrCat("call ", hop.number, ", "),
                      hop.call.Describe());
}

class Inquiry {
 public:
  Inquiry(std::span<const RankState> ranks, int waiter, uint64_t communicator)
      : ranks_(ranks),
        waiter_(waiter),
        communicator_(communicator),
        // A rank with no call open is finalizing, and waits for the others to complete its last
        // one.
        needed_(own().transfer ? 0 : std::min(own().tail + 1, own().head)),
        link_down_(FindLinkDown()) {}

  const RankState& own() const { return ranks_[waiter_]; }
  uint64_t needed() const { return needed_; }

  Blame Run() const {
    if (own().transfer) return FollowWaits();
    std::vector<Blame> culprits;
    std::vector<Blame> detoured;
    std::vector<Blame> busy;  // Between two waits, perhaps: blamed only if nobody else is.
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
      const RankState& state = ranks_[rank];
      if (rank == waiter_ || state.tail >= needed_ || OnlyWaits(state) || IsCutOff(rank)) continue;
      if (Runs(state) && state.detour) {
        detoured.push_back(FollowDetour(rank));
      } else {
        (Runs(state) && state.head > state.tail ? busy : culprits).push_back(Accuse(rank, needed_));
      }
    }
    if (!culprits.empty()) return Join(std::move(culprits));
    if (link_down_) return *link_down_;
    if (!detoured.empty())
      return std::ranges::min(detoured, {}, [](const Blame& b) { return b.hops.size(); });
    return busy.empty() ? FollowWaits() : Join(std::move(busy));
  }

 private:
  // A troubled link on which a wait depends, unless its far end is at fault itself.
  std::optional<Blame> FindLinkDown() const {
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
      const RankState& state = ranks_[rank];
      if (state.link_trouble.empty()) continue;
      const int far = state.troubled_peer;
      const RankState& peer = ranks_[far];
      if (peer.presence != Presence::kPresent || (peer.stopped && !peer.outdated)) continue;
      if ((OnlyWaits(state) && (state.waiting_for == far || peer.outdated)) ||
          (OnlyWaits(peer) && peer.waiting_for == rank)) {
        return Blame{Finding::Of(Fault::kLinkDown, {{rank, far}}, needed_),
                     absl::StrCat("link down between rank ", rank, " and rank ", far, ": ",
                                  state.link_trouble),
                     far};
      }
    }
    return std::nullopt;
  }

  bool IsCutOff(int rank) const {
    const RankState& state = ranks_[rank];
    return link_down_ && state.presence == Presence::kPresent &&
           (std::ranges::count(link_down_->finding.culprits(), rank) != 0 ||
            (state.outdated && !state.stopped));
  }

  // What a rank that holds others up is doing. `call` is the one that they need, or 0 for a send or
  // receive.
  Blame Accuse(int rank, uint64_t call) const {
    const RankState& state = ranks_[rank];
    if (state.presence != Presence::kPresent) {
      Diagnosis departure = DiagnoseDeparture(ranks_, rank);
      return {departure.finding, std::move(departure.text), rank};
    }
    Fault fault = Fault::kAbsent;
    std::string text = absl::StrCat("rank ", rank);
    if (state.outdated) {
      fault = state.stopped ? Fault::kStopped : Fault::kSilent;
      absl::StrAppend(&text, state.stopped ? " is stopped (its host answers, but it does not)"
                                           : " does not answer, and its host is silent");
      if (state.head > 0) absl::StrAppend(&text, ", last heard of ", Progress(state));
    } else if (state.stopped) {
      fault = Fault::kStopped;
      absl::StrAppend(&text, " is stopped (process ", state.pid, " does not run) ",
                      Progress(state));
      if (state.head > state.tail) absl::StrAppend(&text, "; it completed ", state.tail, " calls");
    } else if (state.head > state.tail) {
      fault = Fault::kStuck;
      absl::StrAppend(&text, " makes no progress ", Progress(state));
    } else if (state.submitted > state.head) {
      fault = Fault::kQueued;
      absl::StrAppend(&text, " made call ", state.head + 1,
                      ", but earlier work holds up its stream");
    } else {
      absl::StrAppend(&text, call != 0 ? " never made this call" : " never made the matching call",
                      ": it is ", state.transfer ? "" : "elsewhere, ", Progress(state));
    }
    if (!state.refusal.empty())
      absl::StrAppend(&text, " (it had a call refused: ", state.refusal, ")");
    return {Finding::Of(fault, {{rank}}, needed_), std::move(text), rank};
  }

  Blame Join(std::vector<Blame> blames) const {
    std::ranges::stable_sort(blames, {}, [](const Blame& blame) { return blame.finding.fault; });
    const Fault gravest = blames[0].finding.fault;
    std::vector<int> culprits;
    std::vector<std::string> clauses;
    for (Blame& blame : blames) {
      if (blame.finding.fault == gravest) culprits.push_back(blame.holder);
      clauses.push_back(std::move(blame.text));
    }
    return {Finding::Of(gravest, culprits, needed_), JoinClauses(std::move(clauses)), culprits[0]};
  }

  // For a rank that waits in another communicator.
  Blame FollowDetour(int rank) const {
    const Detour& detour = *ranks_[rank].detour;
    const std::span<const Hop> hops = detour.hops();
    const auto back = std::ranges::find_if(hops, [&](const Hop& hop) {
      return hop.communicator == communicator_ && hop.peer == rank;
    });
    if (back == hops.end()) {
      return {
          detour.finding,
          absl::StrCat("rank ", rank, " only waits, as rank ", hops[0].rank, " of ",
                       TextIn(hops[0].name), " inside ", NameCallOf(hops[0]), "; the cause is in ",
                       TextIn(detour.finding.elsewhere), ": ", TextIn(detour.cause)),
          rank,
          {hops.begin(), hops.end()},
          std::string(TextIn(detour.cause))};
    }
    const auto describe = [](const Hop& hop) {
      return absl::StrCat("in ", TextIn(hop.name), ", rank ", hop.rank, " waits for rank ",
                          hop.peer, " inside ", NameCallOf(hop));
    };
    std::vector<std::string> links = {describe(*back)};
    std::transform(hops.begin(), back, std::back_inserter(links), describe);
    return {Finding::Of(Fault::kCycle, {{std::min(back->rank, rank), std::max(back->rank, rank)}},
                        needed_),
            absl::StrCat("the waits form a cycle across communicators: ",
                         JoinClauses(std::move(links))),
            rank,
            {hops.begin(), back}};
  }

  // Follows the waits from the waiter to a rank that does not wait, or round a cycle.
  Blame FollowWaits() const {
    // The waiter itself may have left already, and be waiting for its last sends to be received.
    const auto only_waits = [&](int rank) {
      return rank == waiter_ ? own().waiting : OnlyWaits(ranks_[rank]);
    };
    std::vector<int> path;
    int rank = waiter_;
    while (only_waits(rank) && std::ranges::find(path, rank) == path.end()) {
      const int next = ranks_[rank].waiting_for;
      if (next < 0 || next >= std::ssize(ranks_)) {
        return {Finding::Of(Fault::kUnsent, {}, needed_),
                absl::StrCat("no rank has sent what rank ", rank, " waits for")};
      }
      if (IsCutOff(next)) return *link_down_;
      path.push_back(std::exchange(rank, next));
    }
    if (!only_waits(rank)) {
      return Runs(ranks_[rank]) && ranks_[rank].detour ? FollowDetour(rank) : Accuse(rank, 0);
    }
    path.erase(path.begin(), std::ranges::find(path, rank));
    std::vector<std::string> links;
    for (const int member : path) {
      links.push_back(absl::StrCat("rank ", member, " waits for rank ", ranks_[member].waiting_for,
                                   " ", Progress(ranks_[member])));
    }
    std::ranges::sort(path);
    return {Finding::Of(Fault::kCycle, path, needed_),
            absl::StrCat("the waits form a cycle: ", JoinClauses(std::move(links))), rank};
  }

  std::span<const RankState> ranks_;
  int waiter_;
  uint64_t communicator_;
  uint64_t needed_;
  std::optional<Blame> link_down_;
};

}  // namespace

Diagnosis DiagnoseStall(std::span<const RankState> ranks, int waiter, uint64_t communicator) {
  const Inquiry inquiry(ranks, waiter, communicator);
  const RankState& own = inquiry.own();
  const Blame blame = inquiry.Run();
  return {blame.finding,
          absl::StrCat(own.transfer ? own.transfer->Describe() : NameCall(own, inquiry.needed()),
                       ": ", blame.text)};
}

Detour ExplainWait(std::span<const RankState> ranks, int waiter, uint64_t communicator,
                   std::string_view name) {
  const Inquiry inquiry(ranks, waiter, communicator);
  Blame blame = inquiry.Run();
  Detour detour;
  if (blame.hops.size() >= detour.route.size()) {
    blame = {Finding::Of(Fault::kOther, {}),
             "the waits lead through too many communicators to follow",
             blame.holder,
             {blame.hops.begin(), blame.hops.end() - 1}};
  }
  const CallRecord* const call = inquiry.own().Find(inquiry.needed());
  detour.route[0] = {
      .communicator = communicator,
      .rank = waiter,
      .peer = blame.holder,
      .number = inquiry.needed(),
      .call = inquiry.own().transfer.value_or(call != nullptr ? *call : CallRecord())};
  SetText(detour.route[0].name, name);
  std::ranges::copy(blame.hops, detour.route.begin() + 1);
  detour.hop_count = blame.hops.size() + 1;
  detour.finding = blame.finding;
  if (TextIn(detour.finding.elsewhere).empty()) SetText(detour.finding.elsewhere, name);
  SetText(detour.cause, blame.root_cause.empty() ? blame.text : blame.root_cause);
  return detour;
}

}  // namespace sccl
