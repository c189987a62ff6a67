#pragma once

#include <chrono>
#include <utility>

#include "absl/time/time.h"

namespace sccl {

// Time on the host's monotonic clock, which its processes share and no date change moves.
inline absl::Duration Uptime() {
  return absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

// For a loop that comes round many times a second. Time in which the whole process stood still, as
// when its job is suspended, is no peer's fault and must not count towards a timeout.
class SuspensionDetector {
 public:
  // How long the process has stood still since the last call; usually zero.
  absl::Duration Check() {
    const absl::Duration before = std::exchange(last_, Uptime());
    return last_ - before > absl::Seconds(1) ? last_ - before : absl::ZeroDuration();
  }

 private:
  absl::Duration last_ = Uptime();
};

}  // namespace sccl
