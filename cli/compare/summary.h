// What a whole comparison comes to, gathered call by call in bounded memory.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "cli/compare/judge.h"

namespace sccl::compare {

// Something that happened on some ranks in one call.
struct Event {
  auto key() const { return std::tie(step, order, call, kind, ranks); }
  bool operator<(const Event& other) const { return key() < other.key(); }

  int64_t step = 0;
  uint64_t order = 0;
  std::string call;
  std::vector<int> ranks;  // World ranks.
  std::string kind;        // A verdict's name, or a cause's.
  std::string text;
};

// Finds where a fault entered the job. Ranks' call numbers cannot be compared once they use
// different communicators, so it keeps each rank's first meeting with the fault. A rank that had
// received it before is thereby never taken for its source.
class OriginFinder {
 public:
  // Whether `member` of a call in `step` would be its rank's first meeting so far.
  bool IsEarliest(int64_t step, const Member& member) const;
  // `ranks` are those to name, if not just the member's.
  void Add(int64_t step, const Member& member, Cause cause, std::string text,
           std::vector<int> ranks = {});
  std::optional<Event> Origin() const;

 private:
  struct Meeting {
    bool is_outside_calls;  // A region or a task says less than a call does.
    Event event;
  };
  std::map<int, Meeting> first_;
};

class Summary {
 public:
  // Keeps the first `max_issues` errors and warnings.
  explicit Summary(size_t max_issues) : max_issues_(max_issues) {}

  void Add(const JudgedCall& judged);

  // Calls, by their worst verdict.
  uint64_t Count(probe::Verdict verdict) const { return counts_[static_cast<size_t>(verdict)]; }
  uint64_t calls() const { return calls_; }
  uint64_t differing() const { return differing_; }
  uint64_t paired() const { return paired_; }
  uint64_t recomputed() const { return recomputed_; }

  std::optional<Event> first_not_finite() const { return not_finite_.Origin(); }
  std::optional<Event> first_difference() const { return differences_.Origin(); }
  const std::optional<Event>& first_apart() const { return first_apart_; }
  const std::optional<Event>& first_error() const { return first_error_; }
  const std::set<Event>& issues() const { return issues_; }
  uint64_t issues_left_out() const { return issues_seen_ - issues_.size(); }

 private:
  void AddIssues(const JudgedCall& judged);
  void AddOrigins(const JudgedCall& judged, size_t index);

  const size_t max_issues_;
  std::array<uint64_t, probe::kVerdictNames.size()> counts_ = {};
  uint64_t calls_ = 0;
  uint64_t differing_ = 0;
  uint64_t paired_ = 0;
  uint64_t recomputed_ = 0;
  uint64_t issues_seen_ = 0;
  OriginFinder not_finite_;
  OriginFinder differences_;
  std::optional<Event> first_apart_;
  std::optional<Event> first_error_;
  std::set<Event> issues_;
};

}  // namespace sccl::compare
