// What the precision probe's configuration selects: ranks, steps and names.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/status/status.h"

namespace sccl {

// Ranks or steps, kept as intervals. With none added, it selects all.
class NumberSet {
 public:
  // Both ends are included.
  using Interval = std::pair<int64_t, int64_t>;

  NumberSet() = default;
  explicit NumberSet(std::vector<Interval> intervals);

  bool Selects(int64_t number) const;
  // The highest number selected, or nothing if all are.
  std::optional<int64_t> Last() const;
  // Sorted, and merged where they touch.
  const std::vector<Interval>& intervals() const { return intervals_; }

 private:
  std::vector<Interval> intervals_;
};

// A list of items that select names. With none, it selects all. Once built it is thread-safe, and
// its copies share what they have matched.
//
// An item "name-regex(PATTERN)" is an RE2 expression for the whole name. In any other item, a
// leading "Distributed." stands for any communicator.
class NameFilter {
 public:
  // What an item must equal: any part of a name, a run of its dot-separated words, or all of it.
  enum class Match { kPart, kWords, kWhole };

  // Fails with RE2's complaint if `item` is a bad pattern.
  absl::Status Add(std::string_view item, Match match);

  bool empty() const { return items_.empty(); }
  // Whether some item matches `name`.
  bool Matches(std::string_view name) const;
  bool Selects(std::string_view name) const { return empty() || Matches(name); }

  // As they were given.
  std::vector<std::string> Items() const;
  // Those that have matched no name so far.
  std::vector<std::string> UnmatchedItems() const;

 private:
  struct Item;
  std::vector<std::shared_ptr<const Item>> items_;
};

// The calls from one name to another, both included. With `first` empty, all calls.
struct NameScope {
  // Whether `name` is in scope. Give it every name in order, with the same `open`, false at first.
  bool Admits(std::string_view name, bool& open) const;

  NameFilter first;
  NameFilter last;
};

// A task's `scope` and `list`. A name must pass both.
struct NameSelection {
  // `open` is as for NameScope::Admits.
  bool Selects(std::string_view name, bool& open) const {
    return scope.Admits(name, open) && list.Selects(name);
  }

  NameScope scope;
  NameFilter list;
};

}  // namespace sccl
