#include "sccl/transport/shm/link.h"

namespace sccl::shm {

static_assert(offsetof(Header, payload) + kInlineBytes == 64, "A header is one cache line.");

Link::Link(LinkMemory* memory, std::byte* buffers, size_t buffer_bytes, int side,
           Doorbell* peer_bell)
    : memory_(memory),
      buffers_(buffers),
      buffer_bytes_(buffer_bytes),
      peer_bell_(peer_bell),
      side_(side),
      express_held_(1U << side) {
  for (int buffer = kBuffers - 2 + side; buffer >= 0; buffer -= 2) free_[free_count_++] = buffer;
}

void Link::Refresh() {
  const LinkMemory::Receipts& receipts = memory_->receipts[side_ ^ 1];
  NoteConsumed(receipts.consumed.load(std::memory_order_acquire));
  const uint32_t handed_back = receipts.handed_back.load(std::memory_order_acquire);
  for (uint32_t fresh = handed_back ^ peer_handed_back_; fresh != 0; fresh &= fresh - 1) {
    free_[free_count_++] = std::countr_zero(fresh);
    ++peer_hand_backs_;
  }
  peer_handed_back_ = handed_back;
}

}  // namespace sccl::shm
