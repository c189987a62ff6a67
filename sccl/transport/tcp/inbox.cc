#include "sccl/transport/tcp/inbox.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>

#include "sccl/transport/tcp/system_calls.h"

namespace sccl::tcp {

int Inbox::Read(int socket) {
  ssize_t got = 0;
  size_t in_place = 0;
  if (arrival_) {
    // The next frame is probably as long as this one, so only its header is fetched along.
    std::array<iovec, 2> parts = {
        iovec{arrival_->to + arrival_->filled, arrival_->header.bytes - arrival_->filled},
        iovec{front_.data(), sizeof(FrameHeader)}};
    got = ReceiveParts(socket, parts);
    if (got > 0) Fill(*arrival_, in_place = std::min<size_t>(got, parts[0].iov_len));
  } else {
    iovec rest{&front_[front_filled_], front_.size() - front_filled_};
    got = ReceiveParts(socket, {&rest, 1});
  }
  if (got <= 0) return got == 0 ? EPIPE : errno;
  return Parse(front_filled_ + got - in_place) ? 0 : EPROTO;
}

bool Inbox::Parse(size_t have) {
  size_t at = 0;
  while (have - at >= sizeof(FrameHeader)) {
    FrameHeader header;
    std::memcpy(&header, &front_[at], sizeof(header));
    at += sizeof(header);
    if (!Begin(header)) return false;
    if (!arrival_) continue;
    const size_t bytes = std::min<size_t>(header.bytes, have - at);
    std::memcpy(arrival_->to, front_.data() + at, bytes);
    Fill(*arrival_, bytes);
    at += bytes;
  }
  front_filled_ = have - at;
  std::memmove(front_.data(), front_.data() + at, front_filled_);
  return true;
}

bool Inbox::Begin(const FrameHeader& header) {
  using enum FrameHeader::Kind;
  if (header.kind < kMessage || header.kind > kExiting ||
      !outbox_.Acknowledge({header.received, header.consumed})) {
    return false;
  }
  if (header.kind != kMessage) {
    if (header.kind != kReceipt) farewell_ = header;
    return header.bytes == 0;
  }
  if (header.bytes > capacity_ || header.number > received_ ||
      header.number >= consumed_ + kMaxRequests) {
    return false;
  }
  std::byte* const slot = header.number == received_ ? slots_.Take() : nullptr;
  arrival_ = Arrival{header, slot != nullptr ? slot : slots_.spare(), slot};
  return true;
}

void Inbox::Fill(Arrival& arrival, size_t bytes) {
  arrival.filled += bytes;
  if (arrival.filled < arrival.header.bytes) return;
  if (arrival.header.number == received_) {
    messages_[received_++ % kMaxRequests] = {
        {arrival.header.signature, {arrival.to, arrival.filled}}, arrival.slot};
    received_bytes_ += arrival.filled;
  }
  arrival_.reset();
}

void Inbox::Consume() {
  if (std::byte* const slot = messages_[consumed_++ % kMaxRequests].slot) slots_.Free(slot);
}

void Inbox::Redirect(const Landing& landing) {
  if (!arrival_ || arrival_->slot == nullptr || arrival_->header.number != consumed_ ||
      arrival_->header.bytes != landing.room.size() ||
      arrival_->header.signature != landing.signature) {
    return;
  }
  std::memcpy(landing.room.data(), arrival_->slot, arrival_->filled);
  slots_.Free(std::exchange(arrival_->slot, nullptr));
  arrival_->to = landing.room.data();
}

void Inbox::Reclaim() {
  if (arrival_ && arrival_->slot == nullptr && arrival_->header.number == received_) {
    arrival_->slot = slots_.Take();
    std::memcpy(arrival_->slot, arrival_->to, arrival_->filled);
    arrival_->to = arrival_->slot;
  }
  Held& oldest = messages_[consumed_ % kMaxRequests];
  if (consumed_ < received_ && oldest.slot == nullptr) {
    oldest.slot = slots_.Take();
    std::ranges::copy(oldest.message.data, oldest.slot);
    oldest.message.data = {oldest.slot, oldest.message.data.size()};
  }
}

void Inbox::Rewind() {
  if (arrival_ && arrival_->slot != nullptr) slots_.Free(arrival_->slot);
  arrival_.reset();
  front_filled_ = 0;
}

}  // namespace sccl::tcp
