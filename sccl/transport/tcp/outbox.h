// The sending half of a TCP link. It keeps each message until the peer has it whole, and writes
// those that it still keeps again on a new connection.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include "sccl/transport/link.h"
#include "sccl/transport/tcp/frame.h"
#include "sccl/transport/tcp/slots.h"

namespace sccl::tcp {

// The counts that ride on every frame.
struct Receipt {
  bool operator==(const Receipt&) const = default;

  uint32_t received = 0;
  uint32_t consumed = 0;
};

class Outbox {
 public:
  explicit Outbox(size_t capacity) : slots_(capacity) {}

  bool has_room() const { return static_cast<uint32_t>(sent_) - peer_.consumed < kMaxRequests; }
  std::byte* Prepare() { return prepared_ = slots_.Take(); }
  // `data` is what Prepare gave, or must stay as it is until Reclaim.
  void Add(const Signature& signature, std::span<const std::byte> data);
  // Copies the newest message, or all, out of the caller's memory unless the peer has them already.
  void ReclaimNewest() { Keep(sent_ - 1); }
  void Reclaim();
  size_t lent_bytes() const;

  // Has a frame written even if no message is due.
  void RequestReceipt() { receipt_due_ = true; }
  // Written after all messages, on this connection and on each later one.
  void SetFarewell(const FrameHeader& farewell);
  // What the last frame begun on this connection told the peer.
  const Receipt& told() const { return told_; }

  // Writes until all is written or `socket` is full. Returns 0, or the error that broke it.
  int Write(int socket, const Receipt& receipt);
  bool has_output() const { return current_ || next_ < sent_ || receipt_due_ || farewell_due_; }

  // False if the peer claims messages that were never sent.
  bool Acknowledge(const Receipt& receipt);
  // Starts over, for a new connection.
  void Rewind();

  uint64_t written() const { return written_; }  // Messages that a kernel has had whole.
  bool flushed() const { return written_ == sent_; }
  bool delivered() const { return delivered_ == sent_; }
  bool drained() const { return peer_.consumed == static_cast<uint32_t>(sent_); }

 private:
  struct Kept {
    Signature signature;
    std::span<const std::byte> data;
    std::byte* slot = nullptr;  // Null while the data is the caller's.
  };

  void Keep(uint64_t number);
  bool BeginFrame(const Receipt& receipt);

  Slots slots_;
  std::byte* prepared_ = nullptr;
  std::array<Kept, kMaxRequests> kept_;  // Messages [delivered_, sent_).
  uint64_t sent_ = 0;
  uint64_t written_ = 0;
  uint64_t delivered_ = 0;
  Receipt peer_;

  std::optional<FrameHeader> current_;  // The frame that is being written,
  size_t current_offset_ = 0;           // and how much of it has been.
  uint64_t next_ = 0;                   // The first message not yet begun on this connection.
  Receipt told_;
  bool receipt_due_ = false;
  std::optional<FrameHeader> farewell_;
  bool farewell_due_ = false;
};

}  // namespace sccl::tcp
