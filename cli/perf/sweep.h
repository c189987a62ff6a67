// One rank's part in timing and checking every case at every size.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/status/statusor.h"
#include "cli/perf/options.h"
#include "cli/perf/rank.h"

namespace sccl::perf {

// The size of each of a rank's two buffers.
size_t BufferBytes(const Options& options);

// All ranks call this; rank 0 prints. Returns the number of wrong elements in the whole job.
absl::StatusOr<uint64_t> RunSweep(const Options& options, Rank& rank);

}  // namespace sccl::perf
