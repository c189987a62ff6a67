// The configuration that this process has loaded.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "sccl/config/probe_config.h"

namespace sccl::probe {

// Never changes once loaded. A call keeps the session in which it was made.
struct Session {
  // Whether a task exchanges data with the other ranks.
  bool needs_peers() const {
    return config.overflow_check || config.free_benchmark || config.acc_check || config.grad_probe;
  }

  ProbeConfig config;
  std::string framework;
};

namespace internal {
[[gnu::visibility("hidden")]] inline constinit std::atomic<bool> is_on = false;
}  // namespace internal

// Whether there is a session. This is all that a call pays without one.
inline bool IsOn() { return internal::is_on.load(std::memory_order_relaxed); }

// Null if there is none. A forked child has its parent's.
std::shared_ptr<const Session> CurrentSession();

// Returns the one before.
std::shared_ptr<const Session> ReplaceSession(std::shared_ptr<const Session> session);

}  // namespace sccl::probe
