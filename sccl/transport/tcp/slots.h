#pragma once

#include <array>
#include <cstddef>

#include "sccl/os/lazy_memory.h"
#include "sccl/transport/tcp/frame.h"

namespace sccl::tcp {

// Room for kMaxRequests messages. The slot that was freed last is used first, so that a link
// touches, and keeps in the cache, no more than it needs.
class Slots {
 public:
  explicit Slots(size_t slot_bytes) : memory_(AllocateLazily((kMaxRequests + 1) * slot_bytes)) {
    for (size_t slot = kMaxRequests; slot > 0; --slot) Free(&memory_[slot * slot_bytes]);
  }

  std::byte* Take() { return free_[--free_count_]; }
  void Free(std::byte* slot) { free_[free_count_++] = slot; }

  // One more slot's worth, that nobody else uses.
  std::byte* spare() const { return memory_.get(); }

 private:
  LazyMemory memory_;
  std::array<std::byte*, kMaxRequests> free_{};
  size_t free_count_ = 0;
};

}  // namespace sccl::tcp
