#include "cli/compare/summary.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace sccl::compare {
namespace {

using probe::Verdict;

constexpr auto kCauseNames = std::to_array<std::string_view>({"supplied", "produced", "received"});

void KeepEarlier(std::optional<Event>& kept, Event event) {
  if (!kept || event < *kept) kept = std::move(event);
}

std::string DescribeDifference(const Member& member, const Assessment& assessment) {
  if (!member.reference) return "the output is not that of the other ranks";
  const bool in_input = assessment.differs == Cause::kSupplied;
  std::string text =
      in_input ? "the input or an argument differs, so the cause lies before this call"
      : assessment.differs == Cause::kProduced ? "the output differs, although no rank's input does"
                                               : "the output differs; not every input is on record";
  const auto& differences = in_input ? assessment.inputs : assessment.outputs;
  if (!differences.empty() && differences[0] && differences[0]->first_unequal) {
    absl::StrAppendFormat(&text, " (%d of %d elements, from index %d)", differences[0]->unequal,
                          differences[0]->count, *differences[0]->first_unequal);
  } else if (assessment.relative_error > 0) {
    absl::StrAppendFormat(&text, " (by %.3g times the norm)", assessment.relative_error);
  }
  return text;
}

}  // namespace

bool OriginFinder::IsEarliest(int64_t step, const Member& member) const {
  const auto kept = first_.find(member.world_rank);
  return kept == first_.end() ||
         std::tuple(member.entry.kind != probe::EntryKind::kCall, step, member.entry.order) <
             std::tuple(kept->second.is_outside_calls, kept->second.event.step,
                        kept->second.event.order);
}

void OriginFinder::Add(int64_t step, const Member& member, Cause cause, std::string text,
                       std::vector<int> ranks) {
  if (ranks.empty()) ranks = {member.world_rank};
  first_[member.world_rank] = {
      member.entry.kind != probe::EntryKind::kCall,
      {step, member.entry.order, member.entry.name, std::move(ranks),
       std::string(kCauseNames[static_cast<size_t>(cause)]), std::move(text)}};
}

std::optional<Event> OriginFinder::Origin() const {
  if (first_.empty()) return std::nullopt;
  Event origin = std::ranges::min_element(first_, {}, [](const auto& rank) {
                   const auto& [is_outside_calls, event] = rank.second;
                   return std::tuple(is_outside_calls, event.step, event.kind == kCauseNames.back(),
                                     event.order);
                 })->second.event;
  std::set<int> ranks;
  for (const auto& [rank, meeting] : first_) {
    const Event& event = meeting.event;
    if (event.step == origin.step && event.call == origin.call && event.kind == origin.kind) {
      ranks.insert(event.ranks.begin(), event.ranks.end());
    }
  }
  origin.ranks.assign(ranks.begin(), ranks.end());
  return origin;
}

void Summary::Add(const JudgedCall& judged) {
  const Call& call = judged.call;
  Verdict worst = Verdict::kSkip;
  bool differs = false;
  bool paired = false;
  for (size_t i = 0; i < call.members.size(); ++i) {
    worst = std::max(worst, judged.members[i].judgement.verdict);
    differs |= judged.members[i].differs.has_value();
    paired |= call.members[i].reference.has_value();
    AddOrigins(judged, i);
  }
  ++calls_;
  ++counts_[static_cast<size_t>(worst)];
  differing_ += differs;
  paired_ += paired;
  recomputed_ += judged.recomputed;
  if (worst >= Verdict::kWarning) AddIssues(judged);
}

void Summary::AddOrigins(const JudgedCall& judged, size_t index) {
  const int64_t step = judged.call.step;
  const Member& member = judged.call.members[index];
  const Assessment& assessment = judged.members[index];
  const probe::Entry& entry = member.entry;
  if (assessment.not_finite && not_finite_.IsEarliest(step, member)) {
    const auto found = std::ranges::find(entry.findings, "supplied", &probe::FindingRecord::kind);
    if (assessment.not_finite == Cause::kSupplied) {
      not_finite_.Add(step, member, Cause::kSupplied,
                      absl::StrCat("the input has ", DescribeNotFinite(entry.inputs),
                                   entry.kind == probe::EntryKind::kCall
                                       ? ", so the cause lies before this call"
                                       : "; level L1 would tell where it came from"));
    } else if (found != entry.findings.end() && !found->ranks.empty() &&
               std::ranges::count(judged.members, Cause::kSupplied, &Assessment::not_finite) == 0) {
      // The supplier wrote no dump, but overflow_check told the other ranks.
      not_finite_.Add(step, member, Cause::kSupplied,
                      absl::StrCat(found->task, ": ", found->message), found->ranks);
    } else {
      not_finite_.Add(step, member, *assessment.not_finite,
                      absl::StrCat("the output has ", DescribeNotFinite(entry.outputs),
                                   assessment.not_finite == Cause::kProduced
                                       ? ", although every rank's input is finite"
                                       : "; not every input is on record"));
    }
  }
  if (assessment.differs && differences_.IsEarliest(step, member)) {
    differences_.Add(step, member, *assessment.differs, DescribeDifference(member, assessment));
  }
  if (assessment.stands_apart) {
    KeepEarlier(first_apart_, {step,
                               entry.order,
                               entry.name,
                               {member.world_rank},
                               "norm",
                               DescribeNormRatio(assessment.norm_ratio)});
  }
}

void Summary::AddIssues(const JudgedCall& judged) {
  const Call& call = judged.call;
  std::map<std::string_view, Event> by_reason;
  for (size_t i = 0; i < call.members.size(); ++i) {
    const auto& [verdict, reason] = judged.members[i].judgement;
    if (verdict < Verdict::kWarning) continue;
    Event& issue = by_reason[reason];
    if (issue.ranks.empty()) {
      issue = {call.step, call.first().order,           call.first().name,
               {},        std::string(NameOf(verdict)), reason};
    }
    issue.ranks.push_back(call.members[i].world_rank);
  }
  for (auto& [reason, issue] : by_reason) {
    if (issue.kind == NameOf(Verdict::kError)) KeepEarlier(first_error_, issue);
    ++issues_seen_;
    issues_.insert(std::move(issue));
    if (issues_.size() > max_issues_) issues_.erase(std::prev(issues_.end()));
  }
}

}  // namespace sccl::compare
