#include "sccl/dfx/ticks.h"

#include <algorithm>

namespace sccl {

// The tightest of a few tries, since the thread may be preempted between two clocks.
TickScale TickScale::Sample() {
  TickScale best;
  int64_t tightest = INT64_MAX;
  for (int attempt = 0; attempt < 3; ++attempt) {
    TickScale sample;
    sample.ticks_ = Ticks();
    sample.uptime_ = NanosecondsOn(CLOCK_MONOTONIC);
    sample.wall_ = NanosecondsOn(CLOCK_REALTIME);
    if (const int64_t spread = Ticks() - sample.ticks_; spread < tightest) {
      tightest = spread;
      best = sample;
    }
  }
  return best;
}

TickScale TickScale::Now() {
  static const TickScale kFirst = Sample();
  TickScale now = Sample();
  now.rate_ = static_cast<double>(now.uptime_ - kFirst.uptime_) /
              static_cast<double>(std::max<int64_t>(now.ticks_ - kFirst.ticks_, 1));
  return now;
}

}  // namespace sccl
