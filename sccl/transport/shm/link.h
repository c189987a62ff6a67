// One end of a two-way message queue between two ranks, in shared memory.
//
// On most processors a core that reads a line which another core wrote takes that line over, and
// writing it next is then free, while writing a line that the peer last read costs a round trip.
// So nothing here belongs to a direction: a rank keeps the buffers and the express lines in which
// it received, and sends in them next. That is two to three times faster than a ring per direction.
#pragma once

#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>

#include "sccl/core/signature.h"
#include "sccl/dfx/board.h"
#include "sccl/os/doorbell.h"

namespace sccl::shm {

// How a message's data travels. The sender picks it.
enum class Protocol : uint8_t {
  kInline,  // In the header's own cache line.
  kStaged,  // In one of the link's buffers.
  kLoan,    // Left in the sender's memory, for the receiver to read; the header holds a Loan.
};

inline constexpr size_t kInlineBytes = 32;

struct Route {
  Protocol protocol : 2;
  uint8_t buffer : 6;
};

struct alignas(kLinePairBytes) Header {
  std::atomic<uint16_t> stamp;  // Written last.
  Route route;
  // Receipts ride along: how many of the receiver's buffers the sender has handed back, and how
  // many of its messages it has consumed.
  uint8_t hand_backs;
  uint32_t consumed;
  Signature signature;
  std::array<std::byte, kInlineBytes> payload;
};

// A link's shared state, apart from its buffers. Zeroed memory is an idle link.
struct LinkMemory {
  static constexpr uint32_t kRingSlots = 16;

  // Written by one side and read by the other, but only once that has run out of something.
  struct alignas(kLinePairBytes) Receipts {
    std::atomic<uint32_t> consumed;
    std::atomic<uint32_t> handed_back;  // A bit flips each time that its buffer is handed back.
    std::atomic<uint32_t> loans_returned;
  };

  std::array<Receipts, 2> receipts;
  // Inline messages use these if they can. A rank then polls the very line that it last wrote,
  // which stays in its cache until the peer takes it, and comes back with the answer in it.
  std::array<Header, 2> express;
  std::array<std::array<Header, kRingSlots>, 2> rings;
};

// For one thread at a time. No call blocks.
class Link {
 public:
  // A sender can always have this many messages in flight, whatever its peer does.
  static constexpr int kWindow = 8;
  static constexpr int kBuffers = 24;

  Link() = default;
  // `side` is 0 at one end and 1 at the other. `buffers` has room for kBuffers of `buffer_bytes`.
  Link(LinkMemory* memory, std::byte* buffers, size_t buffer_bytes, int side, Doorbell* peer_bell);

  // Sending: ask CanSend, fill in what Prepare gives, then Send.
  bool CanSend(Protocol protocol) {
    return HasCredit(protocol) || (Refresh(), HasCredit(protocol));
  }

  Header& Prepare(Protocol protocol) {
    if (protocol == Protocol::kInline && express_held_ != 0) {
      const int line =
          (express_held_ >> newest_express_ & 1) != 0 ? newest_express_ : newest_express_ ^ 1;
      express_held_ &= ~(1U << line);
      outgoing_ = &memory_->express[line];
      outgoing_stamp_ = ExpressStamp(sent_, side_);
    } else {
      outgoing_ = &memory_->rings[side_][ring_sent_ % LinkMemory::kRingSlots];
      outgoing_stamp_ = RingStamp(sent_, ring_sent_++);
    }
    Route route{.protocol = protocol, .buffer = 0};
    if (protocol == Protocol::kStaged) route.buffer = free_[--free_count_];
    outgoing_->route = route;
    if (protocol == Protocol::kLoan) ++loans_made_;
    return *outgoing_;
  }

  // Where an inline or staged message's data is.
  std::byte* Data(Header& header) const {
    if (header.route.protocol != Protocol::kStaged) return header.payload.data();
    return buffers_ + header.route.buffer * buffer_bytes_;
  }

  // The header that Prepare last gave.
  Header& outgoing() const { return *outgoing_; }

  void Send(const Signature& signature) {
    outgoing_->hand_backs = hand_backs_;
    outgoing_->consumed = consumed_;
    outgoing_->signature = signature;
    outgoing_->stamp.store(outgoing_stamp_, std::memory_order_release);
    ++sent_;
    peer_bell_->Ring();
  }

  // The oldest message that has not been consumed, or null.
  Header* Peek() {
    const uint16_t express_stamp = ExpressStamp(consumed_, side_ ^ 1);
    for (int line = 0; line < 2; ++line) {
      Header& header = memory_->express[line];
      if (header.stamp.load(std::memory_order_acquire) == express_stamp &&
          (express_held_ >> line & 1) == 0) {
        return &header;
      }
    }
    Header& header = memory_->rings[side_ ^ 1][ring_consumed_ % LinkMemory::kRingSlots];
    const bool arrived =
        header.stamp.load(std::memory_order_acquire) == RingStamp(consumed_, ring_consumed_);
    return arrived ? &header : nullptr;
  }

  // Ends the use of what Peek gave, and of its data unless that is a loan.
  void Consume(const Header& header) {
    LinkMemory::Receipts& receipts = memory_->receipts[side_];
    NoteConsumed(header.consumed);
    if (header.hand_backs != peer_hand_backs_) Refresh();  // They count towards the limit below.
    if (header.route.protocol == Protocol::kStaged) {
      if (free_count_ + InFlight() < kBuffers - kWindow) {
        free_[free_count_++] = header.route.buffer;
      } else {
        ++hand_backs_;
        handed_back_ ^= 1U << header.route.buffer;
        receipts.handed_back.store(handed_back_, std::memory_order_release);
      }
    }
    if (&header < memory_->rings[0].data()) {
      newest_express_ = static_cast<uint8_t>(&header - memory_->express.data());
      express_held_ |= 1U << newest_express_;
    } else {
      ++ring_consumed_;
    }
    receipts.consumed.store(++consumed_, std::memory_order_release);
    peer_bell_->Ring();
  }

  // Tells the peer that one of its loans will not be read again.
  void ReturnLoan() {
    memory_->receipts[side_].loans_returned.store(++loans_returned_, std::memory_order_release);
    peer_bell_->Ring();
  }

  // Counts the loans sent so far. LoansReturned(n) says whether n of them have come back.
  uint32_t loans_made() const { return loans_made_; }
  bool LoansReturned(uint32_t count) const {
    const auto& returned = memory_->receipts[side_ ^ 1].loans_returned;
    return static_cast<int32_t>(returned.load(std::memory_order_acquire) - count) >= 0;
  }

  // Whether the peer has consumed every message.
  bool Drained() { return InFlight() == 0 || (Refresh(), InFlight() == 0); }

  size_t buffer_bytes() const { return buffer_bytes_; }

 private:
  // A stamp is a message's number and a mark that no stale header in the same place can have: the
  // writer's side on an express line, which this side wrote last, and the lap's parity in a ring.
  static uint16_t Stamp(uint32_t number, uint32_t mark) {
    return static_cast<uint16_t>(number << 2 | (mark + 1));
  }
  static uint16_t ExpressStamp(uint32_t number, uint32_t side) { return Stamp(number, side); }
  static uint16_t RingStamp(uint32_t number, uint32_t position) {
    return Stamp(number, position / LinkMemory::kRingSlots % 2);
  }

  uint32_t InFlight() const { return sent_ - peer_consumed_; }
  bool HasCredit(Protocol protocol) const {
    return InFlight() < LinkMemory::kRingSlots &&
           (protocol != Protocol::kStaged || free_count_ > 0);
  }
  void NoteConsumed(uint32_t count) {
    if (sent_ - count < InFlight()) peer_consumed_ = count;
  }
  void Refresh();

  LinkMemory* memory_ = nullptr;
  std::byte* buffers_ = nullptr;
  size_t buffer_bytes_ = 0;
  Doorbell* peer_bell_ = nullptr;
  Header* outgoing_ = nullptr;
  uint16_t outgoing_stamp_ = 0;
  uint8_t side_ = 0;
  uint8_t express_held_ = 0;  // A bit per express line.
  uint8_t newest_express_ = 0;

  uint32_t sent_ = 0;
  uint32_t consumed_ = 0;
  uint32_t peer_consumed_ = 0;  // As far as this side knows.
  uint32_t ring_sent_ = 0;
  uint32_t ring_consumed_ = 0;
  uint32_t loans_made_ = 0;
  uint32_t loans_returned_ = 0;

  // This side never holds, or has in flight, more than kBuffers - kWindow buffers; it hands any
  // more straight back. The newest, and so the warmest, is on top.
  uint32_t free_count_ = 0;
  std::array<uint8_t, kBuffers> free_{};
  uint32_t handed_back_ = 0;
  uint32_t peer_handed_back_ = 0;
  uint8_t hand_backs_ = 0;
  uint8_t peer_hand_backs_ = 0;
};

}  // namespace sccl::shm
