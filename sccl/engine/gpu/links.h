// One block's links to the same block of every peer, and the three protocols that cross them:
// packets for small data, a staged copy, and a loan that the peer reads in place.
//
// Teams of the block's threads send and receive side by side, at most one message for each peer and
// direction. Then the whole block calls Close. False always means that the kernel has failed.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sccl/engine/gpu/block.h"
#include "sccl/engine/gpu/layout.h"
#include "sccl/engine/gpu/move.h"
#include "sccl/engine/gpu/packets.h"
#include "sccl/engine/gpu/program.h"

namespace sccl::gpu {

// A link's state, in the block's shared memory.
struct Link {
  enum class Open : uint8_t { kNo, kPackets, kStaged, kLoan };

  Home::Messages done;  // The counts wrap.
  Open in;
  Open out;
  Lanes<uint32_t, kHeaderPackets> header;  // Of a message that is announced after its data.
};

template <class Thread>
class Links {
 public:
  SCCL_DEVICE Links(const Thread& thread, const Program& program, Link* links)
      : thread_(thread),
        program_(program),
        layout_(program.layout),
        block_(thread, program),
        links_(links),
        lane_(block_.pairwise() ? layout_.task_lanes + thread.block() - program.task_blocks
                                : thread.block()) {}

  // Calls `visit(peer)` for this thread's links. A link is always the same thread's.
  template <class Visit>
  SCCL_DEVICE void ForOwnLinks(Visit visit) const {
    SCCL_ROLLED for (uint32_t peer = thread_.thread(); peer < layout_.ranks;
                     peer += thread_.threads()) {
      visit(static_cast<int>(peer));
    }
  }

  // Follow with a barrier.
  SCCL_DEVICE void Restore() const {
    ForOwnLinks([&](int peer) {
      links_[peer].done = program_.home->messages[lane_][peer];
      links_[peer].in = links_[peer].out = Link::Open::kNo;
    });
  }

  SCCL_DEVICE void Save() const {
    ForOwnLinks([&](int peer) { program_.home->messages[lane_][peer] = links_[peer].done; });
  }

  SCCL_DEVICE bool IsSmall(uint32_t bytes) const { return bytes <= layout_.packet_bytes; }

  // Whether `peer` has at most this many of this rank's messages left to consume. Unless `fenced`,
  // that frees only their packets.
  SCCL_DEVICE bool Owes(int peer, int32_t messages, bool fenced) const {
    const uint64_t* const word = &MailboxOf(program_.rank, peer).consumed;
    const uint64_t consumed = fenced ? thread_.Acquire(word) : thread_.Load(word);
    // Below 0 for a thread that asks after its team's message has been consumed.
    return static_cast<int32_t>(links_[peer].done.sent - consumed) <= messages;
  }

  SCCL_DEVICE bool HasNews(int peer) const {
    const uint32_t done = links_[peer].done.received;
    return IsStamped(thread_.Load(MailboxOf(program_.rank, peer).headers[done % kSlots]), done + 1);
  }

  SCCL_DEVICE bool AwaitRoom(Team team, int peer, bool fenced, const Signature& call) const {
    return block_.Await(team.leads(), peer, call, [&] { return Owes(peer, kSlots - 1, fenced); });
  }

  // Where the next message to `peer` is staged.
  SCCL_DEVICE std::byte* SlotFor(int peer) const {
    return program_.inboxes[peer] + layout_.SlotAt(program_.rank, lane_, links_[peer].done.sent);
  }

  // A large message whose header names a loan is not copied, nor is one that is in its slot.
  SCCL_DEVICE bool Send(Team team, int peer, const std::byte* from, uint32_t bytes, Header header,
                        const Signature& call) const {
    Link& link = links_[peer];
    const uint32_t done = link.done.sent;
    if (__builtin_expect(done % kRestampPeriod < kSlots, 0) && !Restamp(team, peer, bytes, call)) {
      return false;
    }
    if (IsSmall(bytes)) {
      header.loan = nullptr;
      return PacketsOf(peer, program_.rank, done).Pack(team, from, bytes, [&] {
        if (!AwaitRoom(team, peer, /*fenced=*/false, call)) return false;
        if (!team.leads()) return true;
        link.out = Link::Open::kPackets;
        Announce(peer, As<HeaderWords>(header), /*fenced=*/false);
        return true;
      });
    }
    if (!AwaitRoom(team, peer, /*fenced=*/true, call)) return false;
    if (header.loan == nullptr) Copy(team, from, SlotFor(peer), bytes);
    thread_.Flush();
    if (team.leads()) {
      link.out = Link::Open::kStaged;
      link.header = As<HeaderWords>(header);
    }
    return true;
  }

  struct Message {
    const std::byte* data;
    uint64_t factor;
  };

  // Waits for a message, which must have this signature. A small one is unpacked to `space`.
  SCCL_DEVICE bool Receive(Team team, int peer, std::byte* space, uint32_t bytes,
                           const Signature& expected, const Signature& call,
                           Message& message) const {
    const uint32_t done = links_[peer].done.received;
    Packet* const first = MailboxOf(program_.rank, peer).headers[done % kSlots];
    const Packets<Thread> announcement(thread_, first, done + 1);
    const Packets<Thread> packets = PacketsOf(program_.rank, peer, done);
    const bool small = IsSmall(bytes);
    uint32_t unpacked = team.thread;
    Header header;
    const auto poll = [&] {
      // The header and the data are fetched at once.
      PacketPair pairs[kHeaderPackets / 2];
      SCCL_UNROLL for (int i = 0; i < kHeaderPackets / 2; ++i) pairs[i] = announcement.Load(i);
      const bool has_data = small ? packets.Unpack(team, space, bytes, unpacked)
                                  : IsStamped(thread_.Acquire(first), done + 1);
      HeaderWords words;
      bool whole = true;
      SCCL_UNROLL for (int i = 0; i < kHeaderPackets; ++i) {
        words.at[i] = static_cast<uint32_t>(pairs[i / 2].at[i % 2]);
        whole &= IsStamped(pairs[i / 2].at[i % 2], done + 1);
      }
      header = As<Header>(words);
      return whole && (has_data || !(header.signature == expected));
    };
    if (!block_.Await(team.leads(), peer, call, poll)) return false;
    if (__builtin_expect(!(header.signature == expected), 0)) {
      block_.Fail(KernelFault::kMismatch, peer, expected, header.signature);
      return false;
    }
    Link::Open open = Link::Open::kPackets;
    message = {space, header.factor};
    if (!small) {
      open = header.loan != nullptr ? Link::Open::kLoan : Link::Open::kStaged;
      message.data = header.loan != nullptr
                         ? header.loan
                         : program_.inboxes[program_.rank] + layout_.SlotAt(peer, lane_, done);
    }
    if (team.leads()) links_[peer].in = open;
    return true;
  }

  // Announces what was staged, and acknowledges what was received. `ok` is this thread's outcome.
  SCCL_DEVICE bool Close(bool ok, const Signature& call) const {
    if (thread_.SyncAny(!ok)) return false;
    ForOwnLinks([&](int peer) {
      Link& link = links_[peer];
      if (link.out == Link::Open::kStaged) Announce(peer, link.header, /*fenced=*/true);
      if (link.out != Link::Open::kNo) ++link.done.sent;
      // What was borrowed counts only if the loan still stands.
      if (link.in == Link::Open::kLoan && thread_.Acquire(block_.RevocationOf(peer)) != 0) {
        block_.Fail(KernelFault::kPeerFailed, peer, call, call);
        ok = false;
      } else if (link.in != Link::Open::kNo) {
        thread_.ReleaseReads(&MailboxOf(peer, program_.rank).consumed, ++link.done.received);
      }
      link.in = link.out = Link::Open::kNo;
    });
    return !thread_.SyncAny(!ok);
  }

 private:
  using HeaderWords = Lanes<uint32_t, kHeaderPackets>;

  // So often, a message stamps all the packets of its slot, so that no old stamp lives to recur.
  static constexpr uint32_t kRestampPeriod = 1 << 16;

  SCCL_DEVICE bool Restamp(Team team, int peer, uint32_t bytes, const Signature& call) const {
    if (!AwaitRoom(team, peer, /*fenced=*/false, call)) return false;
    const Packets<Thread> packets = PacketsOf(peer, program_.rank, links_[peer].done.sent);
    const uint32_t used = IsSmall(bytes) ? (bytes + 7) / 8 : 0;
    SCCL_ROLLED for (uint32_t at = used + team.thread; at < layout_.packet_bytes / 8;
                     at += team.threads) {
      packets.Store(at, 0, 0);
    }
    return true;
  }

  SCCL_DEVICE void Announce(int peer, const HeaderWords& words, bool fenced) const {
    const uint32_t done = links_[peer].done.sent;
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

  SCCL_DEVICE Mailbox& MailboxOf(int owner, int writer) const {
    return *reinterpret_cast<Mailbox*>(program_.inboxes[owner] + layout_.MailboxAt(writer, lane_));
  }
  SCCL_DEVICE Packets<Thread> PacketsOf(int owner, int writer, uint32_t done) const {
    std::byte* const place = program_.inboxes[owner] + layout_.PacketsAt(writer, lane_, done);
    return {thread_, reinterpret_cast<Packet*>(place), done + 1};
  }

  const Thread& thread_;
  const Program& program_;
  const Layout& layout_;
  Block<Thread> block_;
  Link* links_;
  uint32_t lane_;
};

}  // namespace sccl::gpu
