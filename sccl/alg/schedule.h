// One rank's part in a collective, in elements, with no word of types, links or processors.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

namespace sccl {

// Raw values are a rank's own input, and final ones are results, in the output's type. Partial
// values lie in between, in the accumulator's type. An operation that only moves data has final
// values alone.
enum class Stage : uint8_t { kRaw, kPartial, kFinal };

// `repeats` runs of `count` elements, each `stride` after the one before.
struct Extent {
  uint64_t offset = 0;
  uint64_t count = 0;
  uint64_t repeats = 1;
  uint64_t stride = 0;

  bool operator==(const Extent&) const = default;
};

// Where a step takes values from or gives them to.
struct Endpoint {
  enum class Place : uint8_t {
    kInput,
    kOutput,
    kPartials,  // Scratch for partial values.
    kSpare,     // Scratch for final values that this rank only passes on.
    kPeer,
  };

  static Endpoint Input(uint64_t offset) { return {.place = Place::kInput, .offset = offset}; }
  static Endpoint Output(uint64_t offset) { return {.place = Place::kOutput, .offset = offset}; }
  static Endpoint Peer(int rank) { return {.place = Place::kPeer, .peer = rank}; }

  Place place;
  int peer = 0;
  uint64_t offset = 0;  // Of a local range's first element.
  // A local range that is not one run is these of its schedule's extents, in order.
  uint32_t first_extent = 0;
  uint32_t extent_count = 0;
};

// Takes `count` elements from each source and gives one result to each destination. Several sources
// are reduced by the strict tree, in the order listed. A local destination is listed first, and
// there is at most one.
struct Step {
  uint32_t round;
  Stage from;  // Of the peers among the sources, and of a lone source. Places have their own.
  Stage to;
  uint64_t count;
  uint32_t first_endpoint;
  uint32_t source_count;
  uint32_t destination_count;

  bool reduces() const { return from != to || source_count > 1; }
};

// Steps in the order of their rounds. The rules, which the verifier checks:
//
// - What a step sends, a step of the peer's next round receives, with the same count and stage,
//   even if the count is 0. Several ranges for one peer are received in the order listed.
// - A step that sends either has one local source, whose values it does not convert, or also
//   receives. What a round sends is read after the round's other steps have written, except that
//   no step reads what its own round copies from the input to the output.
// - Otherwise no step reads or writes what another step of its round writes. It may write the very
//   range that it reads.
// - A step that writes what the round before it sends, as a call in place does, writes exactly that
//   range. The engine lets it trail the send. In place, a copy from the input to the output does
//   nothing, and is no write.
// - An element of the output is written once.
// - No rank depends on a link holding any message that the peer has not begun to receive.
class Schedule {
 public:
  // Keeps the storage, so that building again allocates nothing.
  void Clear() {
    steps_.clear();
    endpoints_.clear();
    extents_.clear();
    overwrites_what_it_sends_ = false;
  }

  // Makes room for this many more.
  void Reserve(size_t steps, size_t endpoints) {
    steps_.reserve(steps_.size() + steps);
    endpoints_.reserve(endpoints_.size() + endpoints);
  }

  // Starts a step. Give it its sources, then its destinations.
  Schedule& AddStep(uint32_t round, Stage from, Stage to, uint64_t count) {
    steps_.push_back({round, from, to, count, static_cast<uint32_t>(endpoints_.size()), 0, 0});
    return *this;
  }
  Schedule& From(Endpoint source) {
    endpoints_.push_back(source);
    ++steps_.back().source_count;
    return *this;
  }
  Schedule& To(Endpoint destination) {
    endpoints_.push_back(destination);
    ++steps_.back().destination_count;
    return *this;
  }

  // A local range made of `extents`, none of which is empty.
  Endpoint Range(Endpoint::Place place, std::span<const Extent> extents) {
    Endpoint range{.place = place, .offset = extents.empty() ? 0 : extents[0].offset};
    if (extents.empty() || (extents.size() == 1 && extents[0].repeats == 1)) return range;
    range.first_extent = static_cast<uint32_t>(extents_.size());
    range.extent_count = static_cast<uint32_t>(extents.size());
    extents_.insert(extents_.end(), extents.begin(), extents.end());
    return range;
  }

  // For steps that were added out of order. Those of one round keep theirs.
  void SortByRound() {
    const auto unsorted = std::ranges::is_sorted_until(steps_, {}, &Step::round);
    std::ranges::stable_sort(unsorted, steps_.end(), {}, &Step::round);
    std::ranges::inplace_merge(steps_, unsorted, {}, &Step::round);
  }

  // Whether, in place, a step may overwrite input that a peer has been sent but has yet to take
  // in. The peer must then be sent a copy, and not be left to read the input itself.
  bool overwrites_what_it_sends() const { return overwrites_what_it_sends_; }
  void set_overwrites_what_it_sends() { overwrites_what_it_sends_ = true; }

  std::span<const Step> steps() const { return steps_; }
  std::span<const Endpoint> endpoints() const { return endpoints_; }
  std::span<const Endpoint> Sources(const Step& step) const {
    return endpoints().subspan(step.first_endpoint, step.source_count);
  }
  std::span<const Endpoint> Destinations(const Step& step) const {
    return endpoints().subspan(step.first_endpoint + step.source_count, step.destination_count);
  }
  // Empty for a range that is one run.
  std::span<const Extent> Extents(const Endpoint& range) const {
    return std::span(extents_).subspan(range.first_extent, range.extent_count);
  }

 private:
  std::vector<Step> steps_;
  std::vector<Endpoint> endpoints_;
  std::vector<Extent> extents_;
  bool overwrites_what_it_sends_ = false;
};

}  // namespace sccl
