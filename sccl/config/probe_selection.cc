#include "sccl/config/probe_selection.h"

#include <algorithm>
#include <atomic>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "re2/re2.h"

namespace sccl {

NumberSet::NumberSet(std::vector<Interval> intervals) {
  std::ranges::sort(intervals);
  for (const Interval& next : intervals) {
    if (!intervals_.empty() && next.first - 1 <= intervals_.back().second) {
      intervals_.back().second = std::max(intervals_.back().second, next.second);
    } else {
      intervals_.push_back(next);
    }
  }
}

bool NumberSet::Selects(int64_t number) const {
  const auto interval = std::ranges::lower_bound(intervals_, number, {}, &Interval::second);
  return intervals_.empty() || (interval != intervals_.end() && interval->first <= number);
}

std::optional<int64_t> NumberSet::Last() const {
  if (intervals_.empty()) return std::nullopt;
  return intervals_.back().second;
}

struct NameFilter::Item {
  bool Matches(std::string_view name) const {
    if (pattern) return RE2::FullMatch(name, *pattern);
    for (size_t at = name.find(literal); at != name.npos; at = name.find(literal, at + 1)) {
      const size_t end = at + literal.size();
      const bool starts =
          any_communicator || at == 0 || (match == Match::kWords && name[at - 1] == '.');
      const bool ends = end == name.size() || (match == Match::kWords && name[end] == '.');
      if (match == Match::kPart || (starts && ends)) return true;
    }
    return false;
  }

  std::string given;
  std::optional<RE2> pattern;
  std::string literal;  // Starts with the dot if `any_communicator`.
  bool any_communicator = false;
  Match match = Match::kPart;
  mutable std::atomic<bool> matched = false;
};

absl::Status NameFilter::Add(std::string_view item, Match match) {
  constexpr std::string_view kAnyCommunicator = "Distributed";
  auto added = std::make_shared<Item>();
  added->given = item;
  added->match = match;
  if (absl::ConsumePrefix(&item, "name-regex(")) {
    if (!absl::ConsumeSuffix(&item, ")")) return absl::InvalidArgumentError("missing )");
    const bool any = absl::ConsumePrefix(&item, kAnyCommunicator);
    added->pattern.emplace(absl::StrCat(any ? ".+" : "", item), RE2::Quiet);
    if (!added->pattern->ok()) {
      return absl::InvalidArgumentError(absl::CHexEscape(added->pattern->error().substr(0, 80)));
    }
  } else if (item == kAnyCommunicator) {
    added->match = Match::kPart;
  } else {
    added->any_communicator = item.starts_with(absl::StrCat(kAnyCommunicator, "."));
    added->literal = item.substr(added->any_communicator ? kAnyCommunicator.size() : 0);
  }
  items_.push_back(std::move(added));
  return absl::OkStatus();
}

bool NameFilter::Matches(std::string_view name) const {
  bool any = false;
  for (const auto& item : items_) {
    const bool had_matched = item->matched.load(std::memory_order_relaxed);
    if ((any && had_matched) || !item->Matches(name)) continue;
    if (!had_matched) item->matched.store(true, std::memory_order_relaxed);
    any = true;
  }
  return any;
}

std::vector<std::string> NameFilter::Items() const {
  std::vector<std::string> items;
  items.reserve(items_.size());
  for (const auto& item : items_) items.push_back(item->given);
  return items;
}

std::vector<std::string> NameFilter::UnmatchedItems() const {
  std::vector<std::string> items;
  for (const auto& item : items_) {
    if (!item->matched.load(std::memory_order_relaxed)) items.push_back(item->given);
  }
  return items;
}

bool NameScope::Admits(std::string_view name, bool& open) const {
  if (first.empty()) return true;
  if (!open && !first.Matches(name)) return false;
  open = !last.Matches(name);
  return true;
}

}  // namespace sccl
