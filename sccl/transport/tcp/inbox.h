// The receiving half of a TCP link. It has room for all that the peer may send, so it can always
// read on to a receipt that lies behind messages which nobody has asked for yet.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "sccl/transport/link.h"
#include "sccl/transport/tcp/frame.h"
#include "sccl/transport/tcp/outbox.h"
#include "sccl/transport/tcp/slots.h"

namespace sccl::tcp {

class Inbox {
 public:
  // `outbox` is told of the peer's receipts.
  Inbox(size_t capacity, Outbox& outbox) : capacity_(capacity), slots_(capacity), outbox_(outbox) {}

  // Reads once. Returns 0, EAGAIN if there was nothing, or the error that broke the connection,
  // which is EPROTO for a frame that breaks the rules.
  int Read(int socket);

  const Message* Peek() const {
    return consumed_ < received_ ? &messages_[consumed_ % kMaxRequests].message : nullptr;
  }
  void Consume();

  // Has the rest of the next message read straight to `landing`, if it has begun to arrive and
  // fits.
  void Redirect(const Landing& landing);
  // Stops reading into the caller's memory.
  void Reclaim();

  // Forgets the part of a frame that a broken connection left.
  void Rewind();

  Receipt receipt() const {
    return {static_cast<uint32_t>(received_), static_cast<uint32_t>(consumed_)};
  }
  std::optional<Signature> newest() const {
    if (received_ == 0) return std::nullopt;
    return messages_[(received_ - 1) % kMaxRequests].message.signature;
  }
  uint64_t received_bytes() const { return received_bytes_; }
  const std::optional<FrameHeader>& farewell() const { return farewell_; }

 private:
  // Short frames arrive whole with one read. Of a long one, only this much is copied twice.
  static constexpr size_t kFrontBytes = 16384 + sizeof(FrameHeader);

  struct Held {
    Message message;
    std::byte* slot = nullptr;  // Null if the data is in a landing.
  };

  struct Arrival {
    FrameHeader header;
    std::byte* to;
    std::byte* slot;  // Null if `to` is a landing, or if the message is a repeat.
    size_t filled = 0;
  };

  bool Parse(size_t have);
  bool Begin(const FrameHeader& header);
  void Fill(Arrival& arrival, size_t bytes);

  size_t capacity_;
  Slots slots_;
  Outbox& outbox_;
  std::array<Held, kMaxRequests> messages_;  // Those in [consumed_, received_).
  uint64_t received_ = 0;
  uint64_t consumed_ = 0;
  uint64_t received_bytes_ = 0;
  std::optional<Arrival> arrival_;
  std::optional<FrameHeader> farewell_;
  size_t front_filled_ = 0;  // Between reads, less than a header.
  std::array<std::byte, kFrontBytes> front_;
};

}  // namespace sccl::tcp
