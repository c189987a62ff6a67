// A clock that costs a few nanoseconds to read, and that all processes of a host share.
#pragma once

#include <cstdint>
#include <ctime>

namespace sccl {

inline int64_t NanosecondsOn(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * 1'000'000'000 + now.tv_nsec;
}

inline int64_t Ticks() {
#if defined(__x86_64__)
  return static_cast<int64_t>(__builtin_ia32_rdtsc());
#elif defined(__aarch64__)
  int64_t ticks = 0;
  asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
  return ticks;
#else
  return NanosecondsOn(CLOCK_MONOTONIC);
#endif
}

// Turns ticks into nanoseconds since 1970, at the rate measured since the process first made one.
class TickScale {
 public:
  static TickScale Now();

  // 0, which stands for an unknown time, stays 0.
  int64_t operator()(int64_t ticks) const {
    return ticks == 0 ? 0
                      : wall_ + static_cast<int64_t>(static_cast<double>(ticks - ticks_) * rate_);
  }

 private:
  static TickScale Sample();

  int64_t ticks_ = 0;
  int64_t uptime_ = 0;
  int64_t wall_ = 0;
  double rate_ = 0;
};

}  // namespace sccl
