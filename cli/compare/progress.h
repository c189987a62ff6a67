#pragma once

#include <unistd.h>

#include <chrono>
#include <cstdio>

namespace sccl::compare {

// Once the work has taken a second, shows how far it has come on standard error: in place on a
// terminal, and otherwise as a line every ten seconds.
class Progress {
 public:
  Progress() = default;
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress() {
    if (shown_ && terminal_) std::fputs("\r\x1b[K", stderr);
  }

  void Show(double share) {
    if (Clock::now() < next_) return;
    next_ = Clock::now() + std::chrono::milliseconds(terminal_ ? 100 : 10000);
    shown_ = true;
    std::fprintf(stderr, "Reading the dump: %.0f%%%c", 100 * share, terminal_ ? '\r' : '\n');
  }

 private:
  using Clock = std::chrono::steady_clock;

  const bool terminal_ = isatty(STDERR_FILENO) == 1;
  Clock::time_point next_ = Clock::now() + std::chrono::seconds(1);
  bool shown_ = false;
};

}  // namespace sccl::compare
