// The second half of an average of integers: see division.h.
#pragma once

#include <cstddef>

#include "absl/status/status.h"
#include "sccl/api/sccl.h"

namespace sccl::compat {

// A sum that is to become an average.
struct PendingAverage {
  void* sum;
  size_t count;
  scclDataType_t type;
  scclComm_t comm;
  scclStream_t stream;
};

// Loads the kernel. Left to its first launch, that could wait for kernels that wait for a peer.
absl::Status PrepareAverages(int gpu);

// Queues the division on the sum's stream.
absl::Status FinishAverage(const PendingAverage& average);

}  // namespace sccl::compat
