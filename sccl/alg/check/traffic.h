// All ranks' itineraries as the engine runs them, with every send matched to its receive.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sccl/alg/itinerary.h"

namespace sccl {

// Its parts refer to each other by index, and point into the itineraries.
struct Traffic {
  static constexpr int kNone = -1;
  using Indices = std::vector<int>;

  // What a lane does at one time: a round's receives and local writes, and the sends of the round
  // before. The lane's next slot starts when all of that is done.
  struct Slot {
    std::string Describe() const;

    int rank;
    uint64_t segment;
    uint32_t round;  // Of its tasks.
    const Schedule* schedule;
    Indices sends = {};
    Indices tasks = {};
    int next = kNone;
  };

  // A step, apart from its sends.
  struct Task {
    int slot;
    const Step* step;
    Indices receives = {};  // In the order of the step's sources.
  };

  struct Message {
    int slot;  // The sender's.
    const Step* step;
    int to;
    int task = kNone;      // The receiver's.
    int previous = kNone;  // On its link.
    int next = kNone;
  };

  // Fails, saying where, if a step is malformed or the two ends of a link disagree.
  static absl::StatusOr<Traffic> Of(std::span<const Itinerary> ranks);

  std::vector<Slot> slots;  // By rank, then in the order of the ticks.
  std::vector<Task> tasks;
  std::vector<Message> messages;
  std::vector<int> first_slots;  // Of every lane that has any.
};

}  // namespace sccl
