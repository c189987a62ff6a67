#pragma once

#include <span>

#include "absl/status/status.h"
#include "sccl/alg/check/traffic.h"

namespace sccl {

// Runs the traffic over links that hold nothing until the receiver has begun to take it.
// `trailed` has, for each task, the sends that its write must stay behind. A failure names a rank
// that is stuck.
absl::Status CheckProgress(const Traffic& traffic, std::span<const Traffic::Indices> trailed);

}  // namespace sccl
