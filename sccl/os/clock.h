#pragma once

#include <chrono>

#include "absl/time/time.h"

namespace sccl {

// Time on the host's monotonic clock, which its processes share and no date change moves.
inline absl::Duration Uptime() {
  return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

}  // namespace sccl
