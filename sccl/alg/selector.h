#pragma once

#include <cstdint>

#include "sccl/alg/algorithm.h"

namespace sccl {

// What a communicator's links cost. Every rank must hold the same values.
struct Costs {
  // The bytes that could have moved in the time that one more round takes, or one more message.
  uint64_t round_bytes = 0;
  uint64_t message_bytes = 0;
};

// The call's own request if it has one, else `preferred` (which may be null), else the cheapest.
// An algorithm that cannot serve the operation is passed over.
const Algorithm& SelectAlgorithm(const Call& call, int ranks, const Costs& costs,
                                 const Algorithm* preferred);

}  // namespace sccl
