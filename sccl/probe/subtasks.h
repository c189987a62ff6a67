// The tasks inside a call, which level L2 records.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "sccl/alg/itinerary.h"
#include "sccl/core/call.h"

namespace sccl::probe {

struct Subtask {
  std::string_view kind;  // "copy", "reduce", "send" or "receive".
  // By Side: what it reads of the call's input, and what it writes of its output.
  std::array<std::vector<Block>, 2> blocks;
};

// In the order of the schedule, without those that touch neither buffer. A send or receive has no
// itinerary, and is one task.
std::vector<Subtask> SubtasksOf(const Call& call, const Itinerary* itinerary);

}  // namespace sccl::probe
