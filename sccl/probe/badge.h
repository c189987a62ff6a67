#pragma once

#include <cstdint>
#include <optional>

namespace sccl::probe {

struct Session;

// What a rank knows of its own world rank before it meets the others.
struct Lineage {
  std::optional<int> inherited;    // From the communicator's parent.
  std::optional<int> by_launcher;  // If the job is larger than the communicator.
};

// What a rank's probe tells the others when a communicator is created, whether or not it is on.
struct Badge {
  uint64_t digest = 0;  // Of its configuration; 0 if it has none.
  int world_rank = -1;  // If it has one already.
  int namesakes = 0;    // Earlier communicators of its process that had this one's name.
};

}  // namespace sccl::probe
