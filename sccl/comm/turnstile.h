#pragma once

#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <mutex>

namespace sccl {

// Lets work on a communicator run in the order in which it was submitted, whichever threads run it.
class Turnstile {
 public:
  // Whether all tickets have been used. Their work then happens before this returns.
  bool idle() const { return serving_.load(std::memory_order_acquire) == issued_; }

  // For the thread that is using the communicator.
  uint64_t TakeTicket() { return issued_++; }

  void Enter(uint64_t ticket) {
    std::unique_lock lock(mutex_);
    turn_.wait(lock, [&] { return serving_.load(std::memory_order_relaxed) == ticket; });
  }

  void Leave() {
    const std::lock_guard lock(mutex_);
    serving_.fetch_add(1, std::memory_order_release);
    turn_.notify_all();
  }

 private:
  uint64_t issued_ = 0;
  std::atomic<uint64_t> serving_{0};
  std::mutex mutex_;
  std::condition_variable turn_;
};

}  // namespace sccl
