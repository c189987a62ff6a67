#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "sccl/dfx/board.h"

namespace sccl {

// Lets work on a communicator run in the order in which it was submitted, whichever threads run it.
class Turnstile {
 public:
  // Whether all tickets have been used. Their work then happens before this returns.
  bool idle() const { return serving_.load(std::memory_order_acquire) == issued_; }

  // For the thread that is using the communicator.
  uint64_t TakeTicket() { return issued_++; }

  // Waits for the ticket's turn. False if the communicator has failed: then nobody enters again.
  bool Enter(uint64_t ticket, const Board& board) {
    std::unique_lock lock(mutex_);
    while (!board.failed()) {
      if (serving_.load(std::memory_order_relaxed) == ticket) return true;
      turn_.wait_for(lock, std::chrono::milliseconds(20));
    }
    return false;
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
