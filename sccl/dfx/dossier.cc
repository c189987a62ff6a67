#include "sccl/dfx/dossier.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <utility>

namespace sccl {
namespace {

// Whether every rank's result depends on every other rank.
bool Synchronizes(const CallRecord& call) {
  const OperationInfo& info = InfoOf(call.signature.operation);
  return !info.rooted() && !info.uneven && !call.is_custom() &&
         (call.signature.count != 0 || call.signature.operation == Operation::kBarrier);
}

// What may be added to the times of a host.
struct Leeway {
  void Narrow(const RankState& state, const RankState& reference) {
    for (size_t age = 0; age < state.recent.size(); ++age) {
      const uint64_t number = state.head - age;
      const CallRecord* const call = reference.Find(number);
      if (call == nullptr || !Synchronizes(*call) ||
          call->signature != state.Find(number)->signature)
        continue;
      const CallTimes own = state.TimesOf(number);
      const CallTimes theirs = reference.TimesOf(number);
      if (own.ended != 0 && theirs.began != 0) least = std::max(least, theirs.began - own.ended);
      if (own.began != 0 && theirs.ended != 0) most = std::min(most, theirs.ended - own.began);
    }
  }

  // A clock that is provably wrong is no guide, and the middle is then the best guess.
  int64_t Choose() const {
    if (least <= 0 && 0 <= most) return 0;
    if (least == INT64_MIN || most == INT64_MAX) return least > 0 ? least : most;
    return least / 2 + most / 2;
  }

  int64_t least = INT64_MIN;
  int64_t most = INT64_MAX;
};

void Shift(CallTimes& times, int64_t by) {
  if (times.began != 0) times.began += by;
  if (times.ended != 0) times.ended += by;
}

}  // namespace

Diagnosis Dossier::Diagnose() const {
  if (failure.ok()) return sccl::Diagnose(ranks, id);
  return {Finding::In(failure), std::string(failure.message())};
}

void Dossier::Merge(Dossier other) {
  failure.Update(other.failure);
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    if (std::pair(other.sources[rank].first_hand, other.ranks[rank].head) >
        std::pair(sources[rank].first_hand, ranks[rank].head)) {
      ranks[rank] = std::move(other.ranks[rank]);
      sources[rank] = other.sources[rank];
    }
  }
  std::ranges::move(other.tasks, std::back_inserter(tasks));
}

void Dossier::AlignClocks() {
  constexpr size_t kMostReferences = 8;
  std::vector<const RankState*> references;
  for (size_t rank = 0; rank < ranks.size() && references.size() < kMostReferences; ++rank) {
    if (sources[rank].host == sources[0].host) references.push_back(&ranks[rank]);
  }
  std::map<std::string, Leeway> leeways;
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    if (sources[rank].host == sources[0].host) continue;
    for (const RankState* reference : references)
      leeways[sources[rank].host].Narrow(ranks[rank], *reference);
  }
  for (size_t rank = 0; rank < ranks.size(); ++rank) {
    for (CallTimes& times : ranks[rank].times) Shift(times, leeways[sources[rank].host].Choose());
  }
  for (Task& task : tasks) Shift(task.times, leeways[sources[task.rank].host].Choose());
}

std::vector<Dossier> Collate(std::vector<Dossier> dossiers) {
  std::ranges::stable_sort(dossiers, {}, &Dossier::time);
  std::vector<Dossier> merged;
  for (Dossier& dossier : dossiers) {
    const auto known = std::ranges::find_if(merged, [&](const Dossier& earlier) {
      return earlier.id == dossier.id && earlier.ranks.size() == dossier.ranks.size();
    });
    if (known == merged.end()) {
      merged.push_back(std::move(dossier));
    } else {
      known->Merge(std::move(dossier));
    }
  }
  for (Dossier& dossier : merged) dossier.AlignClocks();
  return merged;
}

std::vector<Straggler> FindStragglers(std::span<const RankState> ranks) {
  if (ranks.size() < 2) return {};
  std::map<int, Straggler> by_rank;
  int calls = 0;
  for (size_t age = 0; age < ranks[0].recent.size(); ++age) {
    std::vector<std::pair<int64_t, int>> arrivals;
    for (int rank = 0; rank < std::ssize(ranks); ++rank) {
      arrivals.emplace_back(ranks[rank].TimesOf(ranks[0].head - age).began, rank);
    }
    std::ranges::sort(arrivals);
    if (arrivals.front().first == 0) continue;
    ++calls;
    const auto [time, rank] = arrivals.back();
    const absl::Duration delay =
        absl::Nanoseconds(time) - absl::Nanoseconds(arrivals[(arrivals.size() - 2) / 2].first);
    Straggler& straggler = by_rank[rank];
    straggler.mean_delay += (delay - straggler.mean_delay) / ++straggler.times_last;
    straggler.worst_delay = std::max(straggler.worst_delay, delay);
  }
  std::vector<Straggler> stragglers;
  for (auto& [rank, straggler] : by_rank) {
    straggler.rank = rank;
    straggler.calls = calls;
    stragglers.push_back(straggler);
  }
  std::ranges::stable_sort(stragglers, std::greater(),
                           [](const Straggler& s) { return s.mean_delay * s.times_last; });
  return stragglers;
}

}  // namespace sccl
