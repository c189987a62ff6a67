#include "sccl/transport/tcp/outbox.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "sccl/transport/tcp/system_calls.h"

namespace sccl::tcp {
namespace {

// Sends what it can of a frame, from its byte `offset` on.
ssize_t SendFrom(int socket, FrameHeader& header, const std::byte* data, size_t offset) {
  // The kernel takes one piece faster than two.
  if (std::array<std::byte, 2048> joined; sizeof(header) + header.bytes <= joined.size()) {
    std::memcpy(joined.data(), &header, sizeof(header));
    std::memcpy(joined.data() + sizeof(header), data, header.bytes);
    iovec rest{&joined[offset], sizeof(header) + header.bytes - offset};
    return SendParts(socket, {&rest, 1});
  }
  const size_t header_done = std::min(offset, sizeof(header));
  const size_t data_done = offset - header_done;
  std::array<iovec, 2> parts = {
      iovec{reinterpret_cast<char*>(&header) + header_done, sizeof(header) - header_done},
      iovec{const_cast<std::byte*>(data) + data_done, header.bytes - data_done}};
  return SendParts(socket, parts);
}

}  // namespace

void Outbox::Add(const Signature& signature, std::span<const std::byte> data) {
  kept_[sent_++ % kMaxRequests] = {signature, data, std::exchange(prepared_, nullptr)};
}

void Outbox::Keep(uint64_t number) {
  Kept& kept = kept_[number % kMaxRequests];
  if (number < delivered_ || kept.slot != nullptr || kept.data.empty()) return;
  kept.slot = slots_.Take();
  std::memcpy(kept.slot, kept.data.data(), kept.data.size());
  kept.data = {kept.slot, kept.data.size()};
}

void Outbox::Reclaim() {
  for (uint64_t number = delivered_; number < sent_; ++number) Keep(number);
}

size_t Outbox::lent_bytes() const {
  size_t bytes = 0;
  for (uint64_t number = delivered_; number < sent_; ++number) {
    const Kept& kept = kept_[number % kMaxRequests];
    if (kept.slot == nullptr) bytes += kept.data.size();
  }
  return bytes;
}

void Outbox::SetFarewell(const FrameHeader& farewell) {
  farewell_ = farewell;
  farewell_due_ = true;
}

bool Outbox::BeginFrame(const Receipt& receipt) {
  if (next_ < sent_) {
    const Kept& kept = kept_[next_ % kMaxRequests];
    current_ = {FrameHeader::Kind::kMessage,
                static_cast<uint32_t>(kept.data.size()),
                next_++,
                0,
                0,
                kept.signature};
  } else if (std::exchange(farewell_due_, false)) {
    current_ = farewell_;
  } else if (receipt_due_) {
    current_.emplace();
  }
  if (!current_) return false;
  current_->received = receipt.received;
  current_->consumed = receipt.consumed;
  current_offset_ = 0;
  told_ = receipt;
  receipt_due_ = false;
  return true;
}

int Outbox::Write(int socket, const Receipt& receipt) {
  while (current_ || BeginFrame(receipt)) {
    FrameHeader& header = *current_;
    // A repeat that turns out to be needless must still be finished, but its data will be dropped.
    const std::byte* const data = header.bytes == 0 || header.number < delivered_
                                      ? slots_.spare()
                                      : kept_[header.number % kMaxRequests].data.data();
    const ssize_t sent = SendFrom(socket, header, data, current_offset_);
    if (sent < 0) return errno == EAGAIN ? 0 : errno;
    current_offset_ += sent;
    if (current_offset_ < sizeof(header) + header.bytes) return 0;
    if (header.kind == FrameHeader::Kind::kMessage)
      written_ = std::max(written_, header.number + 1);
    current_.reset();
  }
  return 0;
}

bool Outbox::Acknowledge(const Receipt& receipt) {
  if (IsAfter(receipt.received, static_cast<uint32_t>(written_)) ||
      IsAfter(receipt.consumed, receipt.received)) {
    return false;
  }
  for (; IsAfter(receipt.received, static_cast<uint32_t>(delivered_)); ++delivered_) {
    if (std::byte* const slot = kept_[delivered_ % kMaxRequests].slot) slots_.Free(slot);
  }
  next_ = std::max(next_, delivered_);
  if (IsAfter(receipt.consumed, peer_.consumed) &&
      !IsAfter(receipt.consumed, static_cast<uint32_t>(delivered_))) {
    peer_.consumed = receipt.consumed;
  }
  return true;
}

void Outbox::Rewind() {
  current_.reset();
  next_ = delivered_;
  receipt_due_ = told_ != Receipt();  // The last one may have been lost.
  farewell_due_ = farewell_.has_value();
}

}  // namespace sccl::tcp
