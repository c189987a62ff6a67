// What a TCP link writes after the handshake. Both ends are little-endian.
#pragma once

#include <cstdint>

#include "sccl/core/signature.h"

namespace sccl::tcp {

// Messages that a connection may have in flight: sent, and not yet known to be consumed.
inline constexpr uint32_t kMaxRequests = 8;

struct FrameHeader {
  enum class Kind : uint32_t {
    kMessage = 0x4d4c4353,
    kReceipt,  // Only the counts below.
    kLeaving,  // The sender has left the communicator.
    kExiting,  // Its process is exiting without having left.
  };

  Kind kind = Kind::kReceipt;
  uint32_t bytes = 0;  // Of a message's data, which follows.
  // A message's number on its link. In a farewell, how many calls the sender has completed.
  uint64_t number = 0;
  // How many of the receiver's messages the sender has whole, and how many it has consumed. Only
  // the low bits, since no more than kMaxRequests can be in doubt.
  uint32_t received = 0;
  uint32_t consumed = 0;
  Signature signature;  // In a farewell, that of the last completed call.
};

static_assert(sizeof(FrameHeader) == 48);

// Whether `count` comes after `other`, as numbers that wrap.
constexpr bool IsAfter(uint32_t count, uint32_t other) {
  return static_cast<int32_t>(count - other) > 0;
}

}  // namespace sccl::tcp
