// The language of algorithms: which slices pass between which members of a group, and when.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace sccl {

// The data is cut into one slice for each member. These are `repeats` runs of `run` slices, each
// `stride` after the one before. Numbers wrap around the group.
struct Slices {
  int first = 0;
  int run = 1;
  int repeats = 1;
  int stride = 0;

  bool operator==(const Slices&) const = default;
};

// Whether the sender has yet to add anyone's values to its own. They then travel raw, which may
// take fewer bytes. Round 0 needs no telling.
enum class Freshness : bool { kUnknown, kUntouched };

// Records one member's transfers. Both ends of one give the same round, slices and freshness, and
// list the transfers that they share in a round in the same order. Members' numbers wrap too.
class Group {
 public:
  enum class Kind : uint8_t { kSend, kReceive, kHold };

  struct Transfer {
    int round;
    int peer;
    Slices slices;
    Kind kind;
    bool untouched;
  };

  // Room that is never touched costs next to nothing.
  Group(int self, int size) : self_(self), size_(size) {
    transfers_.reserve(2 * static_cast<size_t>(size));
  }

  int self() const { return self_; }
  int size() const { return size_; }

  void Send(int round, int to, Slices slices, Freshness freshness = Freshness::kUnknown) {
    Add(Kind::kSend, round, to, slices, freshness);
  }

  // Reduces what arrives with this member's values. Consecutive calls with the same round and
  // slices are one reduction, by the strict tree over the members' numbers.
  void Receive(int round, int from, Slices slices, Freshness freshness = Freshness::kUnknown) {
    Add(Kind::kReceive, round, from, slices, freshness);
  }

  // Sets aside what arrives, to be a part of the next Receive, which is of the same slices.
  void Hold(int round, int from, Slices slices, Freshness freshness = Freshness::kUnknown) {
    Add(Kind::kHold, round, from, slices, freshness);
  }

  std::span<const Transfer> transfers() const { return transfers_; }

  int Wrap(int number) const {
    if (number >= 0 && number < size_) return number;
    const int rest = number % size_;
    return rest < 0 ? rest + size_ : rest;
  }

 private:
  void Add(Kind kind, int round, int peer, Slices slices, Freshness freshness) {
    slices.first = Wrap(slices.first);
    transfers_.push_back(
        {round, Wrap(peer), slices, kind, round == 0 || freshness == Freshness::kUntouched});
  }

  int self_;
  int size_;
  std::vector<Transfer> transfers_;
};

}  // namespace sccl
