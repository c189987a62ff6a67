#include "sccl/dfx/diagnosis.h"

#include <algorithm>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace sccl {
namespace {

// Keeps a diagnosis readable, and within one log line, however large the job.
constexpr size_t kMostRanksListed = 8;
constexpr size_t kMostClauses = 5;

std::string JoinClauses(std::vector<std::string> clauses) {
  if (clauses.size() > kMostClauses) {
    const size_t more = clauses.size() - kMostClauses;
    clauses.resize(kMostClauses);
    clauses.push_back(absl::StrCat("and ", more, " more"));
  }
  return absl::StrJoin(clauses, "; ");
}

std::string_view FirstDifference(const Signature& a, const Signature& b) {
  if (a.operation != b.operation) return "operation";
  if (a.type != b.type) return "type";
  if (a.output_type != b.output_type) return "output type";
  if (a.count != b.count) return "count";
  if (a.op != b.op) return "operator";
  if (a.root != b.root) return "root";
  return InfoOf(a.operation).uneven ? "per-rank counts, tag or algorithm" : "tag or algorithm";
}

// Such as "call 7, AllReduce(...)".
std::string NameCall(const RankState& state, uint64_t number) {
  const CallRecord* record = state.Find(number);
  return absl::StrCat("call ", number, record != nullptr ? ", " + record->Describe() : "");
}

// How far a rank has come.
std::string Progress(const RankState& state) {
  if (state.head > state.tail) return absl::StrCat("inside ", NameCall(state, state.tail + 1));
  if (state.transfer) return absl::StrCat("inside ", state.transfer->Describe());
  if (state.tail == 0) return "before its first collective call";
  return absl::StrCat("after completing ", NameCall(state, state.tail));
}

bool OnlyWaits(const RankState& state) {
  return state.waiting && !state.stopped && state.presence == Presence::kPresent;
}

// Empty unless a link that a wait depends on is in trouble.
std::string DescribeLinkDown(std::span<const RankState> ranks) {
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    const RankState& state = ranks[rank];
    if (state.link_trouble.empty()) continue;
    const RankState& peer = ranks[state.troubled_peer];
    if (peer.presence != Presence::kPresent) continue;
    if ((OnlyWaits(state) && (state.waiting_for == state.troubled_peer || peer.outdated)) ||
        (OnlyWaits(peer) && peer.waiting_for == rank)) {
      return absl::StrCat("link down between rank ", rank, " and rank ", state.troubled_peer, ": ",
                          state.link_trouble);
    }
  }
  return "";
}

// What a rank that holds others up is doing. `needed` is the call that they need, or 0 for a send
// or receive.
std::string DescribeCulprit(std::span<const RankState> ranks, int rank, uint64_t needed) {
  const RankState& state = ranks[rank];
  if (state.presence != Presence::kPresent) return DescribeDeparture(ranks, rank);
  std::string text = absl::StrCat("rank ", rank);
  if (state.outdated) {
    absl::StrAppend(&text, state.stopped ? " is stopped (its host answers, but it does not)"
                                         : " does not answer, and its host is silent");
    if (state.head > 0) absl::StrAppend(&text, ", last heard of ", Progress(state));
  } else if (state.stopped) {
    absl::StrAppend(&text, " is stopped (process ", state.pid, " does not run) ", Progress(state));
    if (state.head > state.tail) absl::StrAppend(&text, "; it completed ", state.tail, " calls");
  } else if (state.head > state.tail) {
    absl::StrAppend(&text, " makes no progress ", Progress(state));
  } else if (state.submitted > state.head) {
    absl::StrAppend(&text, " made call ", state.head + 1, ", but earlier work holds up its stream");
  } else {
    absl::StrAppend(&text, needed != 0 ? " never made this call" : " never made the matching call",
                    ": it is ", state.transfer ? "" : "elsewhere, ", Progress(state));
  }
  if (!state.refusal.empty()) {
    absl::StrAppend(&text, " (it had a call refused: ", state.refusal, ")");
  }
  return text;
}

// Follows the waits from `waiter` to a rank that does not wait, or round a cycle.
std::string FollowWaits(std::span<const RankState> ranks, int waiter) {
  // The waiter itself may have left already, and be waiting for its last sends to be received.
  const auto only_waits = [&](int rank) {
    return rank == waiter ? ranks[rank].waiting : OnlyWaits(ranks[rank]);
  };
  std::vector<int> path;
  int rank = waiter;
  while (only_waits(rank) && std::ranges::find(path, rank) == path.end()) {
    const int next = ranks[rank].waiting_for;
    if (next < 0 || next >= std::ssize(ranks)) {
      return absl::StrCat("no rank has sent what rank ", rank, " waits for");
    }
    path.push_back(rank);
    rank = next;
  }
  if (!only_waits(rank)) return DescribeCulprit(ranks, rank, 0);
  std::vector<std::string> links;
  for (auto at = std::ranges::find(path, rank); at != path.end(); ++at) {
    links.push_back(absl::StrCat("rank ", *at, " waits for rank ", ranks[*at].waiting_for, " ",
                                 Progress(ranks[*at])));
  }
  return absl::StrCat("the waits form a cycle: ", JoinClauses(std::move(links)));
}

}  // namespace

std::string DescribeRanks(std::span<const int> ranks) {
  std::string text;
  const size_t listed = std::min(ranks.size(), kMostRanksListed);
  for (size_t i = 0; i < listed; ++i) {
    absl::StrAppend(&text, i == 0 ? "" : (i + 1 == ranks.size() ? " and " : ", "), "rank ",
                    ranks[i]);
  }
  if (listed < ranks.size()) absl::StrAppend(&text, " and ", ranks.size() - listed, " more");
  return text;
}

std::optional<uint64_t> FindMismatch(std::span<const RankState> ranks) {
  // Signatures are only equal or not, so comparing everyone with one witness per call is enough.
  std::vector<uint64_t> numbers;
  for (const RankState& state : ranks) {
    for (size_t age = 0; age < state.recent.size(); ++age) numbers.push_back(state.head - age);
  }
  std::ranges::sort(numbers);
  numbers.erase(std::ranges::unique(numbers).begin(), numbers.end());
  for (const uint64_t number : numbers) {
    const CallRecord* witness = nullptr;
    for (const RankState& state : ranks) {
      const CallRecord* record = state.Find(number);
      if (record == nullptr) continue;
      if (witness != nullptr && witness->signature != record->signature) return number;
      witness = record;
    }
  }
  return std::nullopt;
}

std::string DescribeMismatch(std::span<const RankState> ranks, uint64_t number) {
  struct Party {
    const CallRecord* record;
    std::vector<int> ranks;
  };
  std::vector<Party> parties;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    const CallRecord* record = ranks[rank].Find(number);
    if (record == nullptr) continue;
    auto party = std::ranges::find(parties, record->signature,
                                   [](const Party& known) { return known.record->signature; });
    if (party == parties.end()) party = parties.insert(party, {record, {}});
    party->ranks.push_back(rank);
  }
  if (parties.size() < 2) return absl::StrCat("call ", number, " differs between ranks");
  std::ranges::stable_sort(parties, {}, [](const Party& party) { return party.ranks.size(); });
  std::vector<std::string> clauses;
  clauses.reserve(parties.size());
  for (const Party& party : parties) {
    clauses.push_back(
        absl::StrCat(DescribeRanks(party.ranks), " called ", party.record->Describe()));
  }
  return absl::StrCat(
      "ranks disagree on the ",
      FirstDifference(parties.front().record->signature, parties.back().record->signature),
      " of call ", number, ": ", JoinClauses(std::move(clauses)));
}

std::string DescribeDeparture(std::span<const RankState> ranks, int rank) {
  const RankState& state = ranks[rank];
  if (!state.fate.empty()) {
    return absl::StrCat("rank ", rank, " ", state.fate,
                        state.outdated ? "" : " " + Progress(state));
  }
  if (state.presence == Presence::kLeft) {
    return absl::StrCat("rank ", rank, " left the communicator ", Progress(state));
  }
  return absl::StrCat("rank ", rank, " died (process ", state.pid, " ended) ", Progress(state));
}

std::string DescribePosition(std::span<const RankState> ranks, int rank) {
  return absl::StrCat("rank ", rank, " is ", Progress(ranks[rank]));
}

std::string DescribeStall(std::span<const RankState> ranks, int waiter) {
  const RankState& own = ranks[waiter];
  const std::string link_down = DescribeLinkDown(ranks);
  if (own.transfer)
    return absl::StrCat(own.transfer->Describe(), ": ",
                        link_down.empty() ? FollowWaits(ranks, waiter) : link_down);

  // A rank with no call open is finalizing, and waits for the others to complete its last one.
  const uint64_t needed = std::min(own.tail + 1, own.head);
  if (!link_down.empty()) return absl::StrCat(NameCall(own, needed), ": ", link_down);
  std::vector<std::string> culprits;
  std::vector<std::string> busy;  // Between two waits, perhaps: blamed only if nobody else is.
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    const RankState& state = ranks[rank];
    if (rank == waiter || state.tail >= needed || OnlyWaits(state)) continue;
    const bool runs = state.presence == Presence::kPresent && !state.stopped && !state.outdated;
    (runs && state.head > state.tail ? busy : culprits)
        .push_back(DescribeCulprit(ranks, rank, needed));
  }
  if (culprits.empty()) culprits = std::move(busy);
  if (culprits.empty()) culprits.push_back(FollowWaits(ranks, waiter));
  return absl::StrCat(NameCall(own, needed), ": ", JoinClauses(std::move(culprits)));
}

}  // namespace sccl
