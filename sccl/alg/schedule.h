// One rank's part in a collective, in elements, with no word of types, links or processors.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace sccl {

// Where a step takes values from or gives them to.
struct Endpoint {
  enum class Place : uint8_t { kInput, kOutput, kPeer };

  static Endpoint Input(uint64_t offset) { return {Place::kInput, 0, offset}; }
  static Endpoint Output(uint64_t offset) { return {Place::kOutput, 0, offset}; }
  static Endpoint Peer(int rank) { return {Place::kPeer, rank, 0}; }

  Place place;
  int peer;
  uint64_t offset;
};

// Raw values are a rank's own input; final ones are results, in the output's type.
enum class Stage : uint8_t { kRaw, kFinal };

// Takes `count` elements from each source and gives one result to each destination. A step from
// raw to final values reduces its sources by the strict tree, in the order listed. Any other step
// has one source, and copies it. A local destination is listed first.
struct Step {
  uint32_t round;
  Stage from;
  Stage to;
  uint64_t count;
  uint32_t first_endpoint;
  uint32_t source_count;
  uint32_t destination_count;

  bool reduces() const { return from != to; }
};

// Steps in the order of their rounds. What a step sends, the peer's step of the next round
// receives, with the same count, even if that is 0; one round sends a peer at most one range. So an
// engine may cut steps into chunks and overlap the rounds, and both ends of a link still agree on
// the order of its messages.
class Schedule {
 public:
  // Keeps the storage, so that building again allocates nothing.
  void Clear() {
    steps_.clear();
    endpoints_.clear();
    overwrites_what_it_sends_ = false;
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

 private:
  std::vector<Step> steps_;
  std::vector<Endpoint> endpoints_;
  bool overwrites_what_it_sends_ = false;
};

}  // namespace sccl
