#include "sccl/dfx/diagnosis.h"

#include <sys/wait.h>

#include <algorithm>
#include <cstring>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "sccl/dfx/wording.h"

namespace sccl {
namespace {

using dfx_internal::JoinClauses;
using dfx_internal::Progress;

// Keeps a diagnosis readable, and within one log line, however large the job.
constexpr size_t kMostRanksListed = 8;
constexpr size_t kMostClauses = 5;

constexpr absl::Duration kOrdinaryWait = absl::Milliseconds(100);

std::string_view FirstDifference(const CallRecord& one, const CallRecord& other) {
  const Signature& a = one.signature;
  const Signature& b = other.signature;
  if (one.is_custom() != other.is_custom() || a.operation != b.operation ||
      (one.is_custom() && a.tag != b.tag))
    return "operation";
  if (a.type != b.type) return "type";
  if (a.output_type != b.output_type) return "output type";
  if (a.count != b.count) return "count";
  if (a.op != b.op) return "operator";
  if (a.root != b.root) return "root";
  return InfoOf(a.operation).uneven ? "per-rank counts, tag or algorithm" : "tag or algorithm";
}

std::string DescribeEnd(int wait_status) {
  if (!WIFSIGNALED(wait_status))
    return absl::StrCat("exited with status ", WEXITSTATUS(wait_status));
  return absl::StrCat("was killed by signal ", WTERMSIG(wait_status), " (",
                      strsignal(WTERMSIG(wait_status)), ")");
}

}  // namespace

namespace dfx_internal {

std::string JoinClauses(std::vector<std::string> clauses) {
  if (clauses.size() > kMostClauses) {
    const size_t more = clauses.size() - kMostClauses;
    clauses.resize(kMostClauses);
    clauses.push_back(absl::StrCat("and ", more, " more"));
  }
  return absl::StrJoin(clauses, "; ");
}

std::string NameCall(const RankState& state, uint64_t number) {
  const CallRecord* record = state.Find(number);
  return absl::StrCat("call ", number, record != nullptr ? ", " + record->Describe() : "");
}

std::string Progress(const RankState& state) {
  if (state.head > state.tail) return absl::StrCat("inside ", NameCall(state, state.tail + 1));
  if (state.transfer) return absl::StrCat("inside ", state.transfer->Describe());
  if (state.tail == 0) return "before its first collective call";
  return absl::StrCat("after completing ", NameCall(state, state.tail));
}

}  // namespace dfx_internal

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

Diagnosis DiagnoseMismatch(std::span<const RankState> ranks, uint64_t number) {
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
  if (parties.size() < 2)
    return {Finding::Of(Fault::kMismatch, {}, number),
            absl::StrCat("call ", number, " differs between ranks")};
  std::ranges::stable_sort(parties, {}, [](const Party& party) { return party.ranks.size(); });
  const bool tie = parties.back().ranks.size() == parties[parties.size() - 2].ranks.size();
  std::vector<int> culprits;
  std::vector<std::string> clauses;
  for (const Party& party : parties) {
    if (tie || &party != &parties.back())
      culprits.insert(culprits.end(), party.ranks.begin(), party.ranks.end());
    clauses.push_back(
        absl::StrCat(DescribeRanks(party.ranks), " called ", party.record->Describe()));
  }
  std::ranges::sort(culprits);
  return {Finding::Of(Fault::kMismatch, culprits, number),
          absl::StrCat("ranks disagree on the ",
                       FirstDifference(*parties.front().record, *parties.back().record),
                       " of call ", number, ": ", JoinClauses(std::move(clauses)))};
}

Diagnosis DiagnoseDeparture(std::span<const RankState> ranks, int rank) {
  const RankState& state = ranks[rank];
  const bool left = state.presence == Presence::kLeft;
  std::string text = absl::StrCat("rank ", rank, " ");
  if (!state.fate.empty()) {
    absl::StrAppend(&text, state.fate, state.outdated ? "" : " " + Progress(state));
  } else if (left) {
    absl::StrAppend(&text, "left the communicator ", Progress(state));
  } else {
    absl::StrAppend(&text, "died (process ", state.pid, " ended) ", Progress(state));
  }
  if (!left && state.wait_status) absl::StrAppend(&text, "; it ", DescribeEnd(*state.wait_status));
  return {Finding::Of(left ? Fault::kLeft : Fault::kDied, {{rank}},
                      state.outdated ? 0 : state.tail + 1),
          text};
}

Diagnosis Diagnose(std::span<const RankState> ranks, uint64_t communicator) {
  if (const std::optional<uint64_t> number = FindMismatch(ranks))
    return DiagnoseMismatch(ranks, *number);
  const auto rank_of = [&](auto state) { return static_cast<int>(state - ranks.begin()); };
  const auto dead = std::ranges::find(ranks, Presence::kDied, &RankState::presence);
  if (dead != ranks.end()) return DiagnoseDeparture(ranks, rank_of(dead));
  const auto waited = [](const RankState& state) {
    return absl::Nanoseconds(state.waiting && !state.stopped ? state.waited_ns : 0);
  };
  if (const auto waiter = std::ranges::max_element(ranks, {}, waited);
      waited(*waiter) >= kOrdinaryWait) {
    Diagnosis stall = DiagnoseStall(ranks, rank_of(waiter), communicator);
    stall.text = absl::StrCat("waiting for ",
                              absl::FormatDuration(absl::Trunc(waited(*waiter), kOrdinaryWait)),
                              " in ", stall.text);
    return stall;
  }
  std::vector<int> stopped;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    if (ranks[rank].stopped) stopped.push_back(rank);
  }
  if (stopped.empty()) return {{}, "nothing is wrong"};
  return {Finding::Of(Fault::kStopped, stopped),
          absl::StrCat(DescribeRanks(stopped), stopped.size() == 1 ? " is" : " are",
                       " stopped, though no rank has waited long")};
}

std::string DescribePosition(std::span<const RankState> ranks, int rank) {
  return absl::StrCat("rank ", rank, " is ", Progress(ranks[rank]));
}

}  // namespace sccl
