// One block's part of the inboxes: where its messages, headers and receipts are. `done` is how many
// messages have gone that way before.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sccl/engine/gpu/layout.h"
#include "sccl/engine/gpu/move.h"
#include "sccl/engine/gpu/packets.h"
#include "sccl/engine/gpu/program.h"

namespace sccl::gpu {

using HeaderWords = Lanes<uint32_t, kHeaderPackets>;

// Whether a peer has at most this many of the messages `sent` left to consume. It owes less than
// none to a thread that asks after its team's message has been consumed.
SCCL_DEVICE bool OwesAtMost(int32_t messages, uint32_t sent, uint64_t receipt) {
  return static_cast<int32_t>(sent - receipt) <= messages;
}

// Now and then a message stamps all the packets of its slot, so that no old stamp lives to recur.
SCCL_DEVICE bool Restamps(uint32_t done) { return done % (1 << 16) < kSlots; }

template <class Thread>
class Lane {
 public:
  SCCL_DEVICE Lane(const Thread& thread, const Program& program)
      : thread_(thread),
        program_(program),
        index_(thread.block() < program.task_blocks
                   ? thread.block()
                   : program.layout.task_lanes + thread.block() - program.task_blocks) {}

  SCCL_DEVICE uint32_t index() const { return index_; }
  SCCL_DEVICE Home::Messages& MessagesOf(int peer) const {
    return program_.home->messages[index_][peer];
  }

  SCCL_DEVICE uint64_t* ReceiptFrom(int peer) const {
    return &MailboxOf(program_.rank, peer).consumed;
  }
  SCCL_DEVICE uint64_t* ReceiptTo(int peer) const {
    return &MailboxOf(peer, program_.rank).consumed;
  }
  SCCL_DEVICE Packet* HeaderFrom(int peer, uint32_t done) const {
    return MailboxOf(program_.rank, peer).headers[done % kSlots];
  }
  SCCL_DEVICE Packets<Thread> From(int peer, uint32_t done) const {
    return PacketsOf(program_.rank, peer, done);
  }
  SCCL_DEVICE Packets<Thread> To(int peer, uint32_t done) const {
    return PacketsOf(peer, program_.rank, done);
  }

  SCCL_DEVICE void Announce(int peer, uint32_t done, const HeaderWords& words, bool fenced) const {
    Packet* const first = MailboxOf(peer, program_.rank).headers[done % kSlots];
    const Packets<Thread> packets(thread_, first, done + 1);
    if (fenced) {
      thread_.Release(first, Stamp(words.at[0], done + 1));
      thread_.Store(first + 1, Stamp(words.at[1], done + 1));
    } else {
      packets.Store(0, words.at[0], words.at[1]);
    }
    SCCL_UNROLL for (int i = 1; i < kHeaderPackets / 2; ++i) {
      packets.Store(i, words.at[2 * i], words.at[2 * i + 1]);
    }
  }

  // Whether the header has come whole. `meanwhile` runs while its loads are in flight.
  template <class Meanwhile>
  SCCL_DEVICE bool Peek(int peer, uint32_t done, Header& header, Meanwhile meanwhile) const {
    const Packets<Thread> packets(thread_, HeaderFrom(peer, done), done + 1);
    PacketPair pairs[kHeaderPackets / 2];
    SCCL_UNROLL for (int i = 0; i < kHeaderPackets / 2; ++i) pairs[i] = packets.Load(i);
    meanwhile();
    HeaderWords words;
    bool whole = true;
    SCCL_UNROLL for (int i = 0; i < kHeaderPackets; ++i) {
      words.at[i] = static_cast<uint32_t>(pairs[i / 2].at[i % 2]);
      whole &= IsStamped(pairs[i / 2].at[i % 2], done + 1);
    }
    header = As<Header>(words);
    return whole;
  }

  // Stamps the packets that a message of `bytes` leaves unused.
  SCCL_DEVICE void Restamp(Team team, int peer, uint32_t done, uint32_t bytes) const {
    const Packets<Thread> packets = To(peer, done);
    const uint32_t end = program_.layout.packet_bytes / 8;
    SCCL_ROLLED for (uint32_t at = (bytes + 7) / 8 + team.thread; at < end; at += team.threads) {
      packets.Store(at, 0, 0);
    }
  }

 private:
  SCCL_DEVICE Mailbox& MailboxOf(int owner, int writer) const {
    return *reinterpret_cast<Mailbox*>(program_.inboxes[owner] +
                                       program_.layout.MailboxAt(writer, index_));
  }
  SCCL_DEVICE Packets<Thread> PacketsOf(int owner, int writer, uint32_t done) const {
    std::byte* const place =
        program_.inboxes[owner] + program_.layout.PacketsAt(writer, index_, done);
    return {thread_, reinterpret_cast<Packet*>(place), done + 1};
  }

  const Thread& thread_;
  const Program& program_;
  uint32_t index_;
};

}  // namespace sccl::gpu
