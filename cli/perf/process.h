// One process of `sccl perf`, with a thread for each of its ranks.
#pragma once

#include "absl/status/status.h"
#include "cli/perf/options.h"

namespace sccl::perf {

// Refuses a job whose memory, GPUs or output file are not to be had, before it starts.
absl::Status CheckResources(const Options& options);

// Joins the launcher's job, if there is one, and runs the sweep. A wrong result is an error.
absl::Status RunProcess(const Options& options);

}  // namespace sccl::perf
