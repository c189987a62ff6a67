// One block's links to the same block of every peer, and the three protocols that cross them:
// packets for small data, a staged copy, and a loan that the peer reads in place.
//
// A Thread knows its place (block, blocks, thread, threads), and has all the memory ordering:
//   void Sync()             a barrier for the block
//   bool SyncAny(bool)      the same, which says whether any thread passed true
//   void Flush()            lets another thread's Release, after a barrier, cover this one's
//   accesses uint64_t Load(word)     whole and in no particular order, system-wide, as is void
//   Store(word, v) uint64_t Acquire(word)  a load that the block's accesses after the next barrier
//   stay behind void Release(word, v)   a store that earlier accesses stay ahead of uint64_t
//   Add(word, v)   an atomic add with both orders, which returns the old value void Relax() a pause
//   between polls uint64_t Now()          a steady clock
#pragma once

#include <cstddef>
#include <cstdint>

#include "sccl/engine/gpu/layout.h"
#include "sccl/engine/gpu/move.h"
#include "sccl/engine/gpu/program.h"

namespace sccl::gpu {

// One direction of a link. With a message in hand it is open.
struct Port {
  uint32_t done;  // Messages so far. It wraps.
  uint32_t bytes;
  bool open;
  std::byte* data;
  uint64_t header[sizeof(Header) / 8];
};

// A block's shared memory.
struct Workspace {
  alignas(16) std::byte unpacked[2][kPacketSpace];  // Coming, then going.
  Port in[kMaxRanks];
  Port out[kMaxRanks];
  // For each port, in then out: the transfer that it is at, and that one's chunk.
  int32_t transfers[2][kMaxRanks];
  uint64_t chunks[2][kMaxRanks];
};

template <class Thread>
class Links {
 public:
  SCCL_DEVICE Links(const Thread& thread, const Program& program, Workspace& space)
      : thread_(thread),
        program_(program),
        layout_(program.layout),
        space_(space),
        pairwise_(thread.block() >= program.task_blocks),
        lane_(pairwise_ ? layout_.task_lanes + thread.block() - program.task_blocks
                        : thread.block()) {}

  SCCL_DEVICE bool pairwise() const { return pairwise_; }
  SCCL_DEVICE Window::Activity& activity() const {
    return program_.window->activities[pairwise_ ? 1 : 0];
  }

  // Calls `visit(peer, sends)` for this thread's ports. A port is always the same thread's.
  template <class Visit>
  SCCL_DEVICE void ForOwnPorts(Visit visit) const {
    for (uint32_t i = thread_.thread(); i < 2 * layout_.ranks; i += thread_.threads()) {
      visit(static_cast<int>(i / 2), i % 2 != 0);
    }
  }

  SCCL_DEVICE Port& PortOf(int peer, bool sends) const {
    return sends ? space_.out[peer] : space_.in[peer];
  }
  SCCL_DEVICE uint32_t& CounterOf(int peer, bool sends) const {
    return (sends ? program_.home->sent : program_.home->received)[lane_][peer];
  }

  // Whether `peer` has at most this many of this rank's messages left to consume.
  SCCL_DEVICE bool Owes(int peer, uint32_t messages) const {
    const uint64_t consumed = thread_.Acquire(&MailboxOf(program_.rank, peer).consumed);
    return space_.out[peer].done - static_cast<uint32_t>(consumed) <= messages;
  }

  // Opens the port if the peer has room. The data is to be put at its `data`, unless that is null.
  SCCL_DEVICE bool TrySend(int peer, uint32_t bytes, Header header) const {
    if (!Owes(peer, kSlots - 1)) return false;
    Port& port = space_.out[peer];
    if (IsSmall(bytes)) {
      header.loan = nullptr;
      port.data = space_.unpacked[1] + peer * layout_.packet_bytes;
    } else {
      port.data = header.loan != nullptr
                      ? nullptr
                      : program_.inboxes[peer] + layout_.SlotAt(program_.rank, lane_, port.done);
    }
    Open(port, bytes, header);
    return true;
  }

  // Opens the port if a message has come, and fails the kernel unless that is the expected one.
  SCCL_DEVICE bool TryReceive(int peer, uint32_t bytes, const Signature& expected,
                              bool& failed) const {
    Port& port = space_.in[peer];
    const Packet* const packets = MailboxOf(program_.rank, peer).headers[port.done % kSlots];
    Lanes<uint32_t, kHeaderPackets> words;
    bool whole = true;
    SCCL_UNROLL for (int i = 0; i < kHeaderPackets; ++i) {
      const Packet packet = thread_.Load(&packets[i]);
      words.at[i] = static_cast<uint32_t>(packet);
      whole &= IsStamped(packet, port.done + 1);
    }
    if (!whole) return false;
    const auto header = As<Header>(words);
    if (!(header.signature == expected)) {
      Fail(KernelFault::kMismatch, peer, expected, header.signature);
      failed = true;
    }
    if (IsSmall(bytes)) {
      port.data = space_.unpacked[0] + peer * layout_.packet_bytes;
    } else {
      thread_.Acquire(&packets[0]);
      port.data = header.loan != nullptr
                      ? const_cast<std::byte*>(header.loan)
                      : program_.inboxes[program_.rank] + layout_.SlotAt(peer, lane_, port.done);
    }
    Open(port, bytes, header);
    return true;
  }

  SCCL_DEVICE uint64_t FactorFrom(int peer) const { return HeaderOf(space_.in[peer]).factor; }

  // For the whole block, after a barrier that follows the opening of ports: takes in the packets,
  // has `move` move the data, and closes the ports. False if the kernel has failed.
  template <class Move>
  SCCL_DEVICE bool Exchange(const Signature& call, Move move) const {
    bool failed = false;
    bool any_large = false;
    for (uint32_t peer = 0; peer < layout_.ranks; ++peer) {
      const Port& in = space_.in[peer];
      const Port& out = space_.out[peer];
      any_large |= (in.open && !IsSmall(in.bytes)) || (out.open && !IsSmall(out.bytes));
    }
    ForPackets(space_.in, [&](int peer, const Port& port, uint32_t at) {
      const Packet* const from = PacketsOf(program_.rank, peer, port.done) + at;
      Packet packet = 0;
      failed = failed || !Await(peer, call, [&] {
                 packet = thread_.Load(from);
                 return IsStamped(packet, port.done + 1);
               });
      Put(port.data, at, static_cast<uint32_t>(packet));
    });
    if (thread_.SyncAny(failed)) return false;
    move();
    if (any_large) thread_.Flush();
    thread_.Sync();
    SendPackets();
    thread_.Sync();
    ForOwnPorts([&](int peer, bool sends) {
      if (!PortOf(peer, sends).open) return;
      if (sends) return CloseOut(peer);
      failed |= !CloseIn(peer, call);
    });
    return !thread_.SyncAny(failed);
  }

  // A wait that is polled piecemeal.
  struct Vigil {
    uint32_t polls = 0;
    uint64_t since = 0;
  };

  // Follows a poll in vain. False if the wait must end, in which case the kernel has failed.
  SCCL_DEVICE bool Linger(Vigil& vigil, int peer, const Signature& call) const {
    thread_.Relax();
    if (++vigil.polls % Thread::kPollsPerCheck != 0) return true;
    if (thread_.Load(&program_.home->failures) != 0) return false;
    const uint64_t now = thread_.Now();
    if (vigil.since == 0) vigil.since = now;
    if (peer != kAnySource) {
      const auto words = As<Lanes<uint64_t, 3>>(call);
      for (int i = 0; i < 3; ++i) thread_.Store(&activity().signature[i], words.at[i]);
      thread_.Store(&activity().peer, peer);
    }
    thread_.Store(&activity().polls, now);
    const bool stopped = thread_.Load(&program_.window->stop) != 0;
    if (!stopped && (now < vigil.since || now - vigil.since < program_.patience)) return true;
    Fail(stopped ? KernelFault::kStopped : KernelFault::kTimeout, peer, call, call);
    return false;
  }

  template <class Ready>
  SCCL_DEVICE bool Await(int peer, const Signature& call, Ready ready) const {
    for (Vigil vigil; !ready();) {
      if (!Linger(vigil, peer, call)) return false;
    }
    return true;
  }

 private:
  // So often, a message stamps all the packets of its slot, so that no old stamp lives to recur.
  static constexpr uint32_t kRestampPeriod = 1 << 16;

  SCCL_DEVICE static Header HeaderOf(const Port& port) { return As<Header>(port.header); }

  SCCL_DEVICE static void Open(Port& port, uint32_t bytes, const Header& header) {
    const auto words = As<Lanes<uint64_t, sizeof(Header) / 8>>(header);
    SCCL_UNROLL for (size_t i = 0; i < sizeof(Header) / 8; ++i) port.header[i] = words.at[i];
    port.bytes = bytes;
    port.open = true;
  }

  SCCL_DEVICE bool IsSmall(uint32_t bytes) const { return bytes <= layout_.packet_bytes; }

  SCCL_DEVICE uint32_t PacketsIn(const Port& port) const {
    return port.open && IsSmall(port.bytes) ? (port.bytes + 3) / 4 : 0;
  }

  // Deals the packets of all open ports out to the threads, so that peers are served side by side.
  template <class Visit>
  SCCL_DEVICE void ForPackets(const Port* ports, Visit visit) const {
    uint32_t at = thread_.thread();
    for (uint32_t peer = 0; peer < layout_.ranks; ++peer) {
      const uint32_t packets = PacketsIn(ports[peer]);
      for (; at < packets; at += thread_.threads()) visit(static_cast<int>(peer), ports[peer], at);
      at -= packets;
    }
  }

  SCCL_DEVICE void SendPackets() const {
    ForPackets(space_.out, [&](int peer, const Port& port, uint32_t at) {
      thread_.Store(PacketsOf(peer, program_.rank, port.done) + at,
                    Stamp(Get<uint32_t>(port.data, at), port.done + 1));
    });
    for (uint32_t peer = 0; peer < layout_.ranks; ++peer) {
      const Port& port = space_.out[peer];
      if (!port.open || port.done % kRestampPeriod >= kSlots) continue;
      for (uint32_t at = PacketsIn(port) + thread_.thread(); at < layout_.packet_bytes / 4;
           at += thread_.threads()) {
        thread_.Store(PacketsOf(peer, program_.rank, port.done) + at, Stamp(0, port.done + 1));
      }
    }
  }

  SCCL_DEVICE void CloseOut(int peer) const {
    Port& port = space_.out[peer];
    Packet* const packets = MailboxOf(peer, program_.rank).headers[port.done++ % kSlots];
    const auto words = As<Lanes<uint32_t, kHeaderPackets>>(port.header);
    SCCL_UNROLL for (int i = 1; i < kHeaderPackets; ++i) {
      thread_.Store(&packets[i], Stamp(words.at[i], port.done));
    }
    Signal(&packets[0], Stamp(words.at[0], port.done), !IsSmall(port.bytes));
    port.open = false;
  }

  // Packets need no fence before their receipt: their values have been seen.
  SCCL_DEVICE bool CloseIn(int peer, const Signature& call) const {
    Port& port = space_.in[peer];
    port.open = false;
    // What was borrowed counts only if the loan still stands.
    if (HeaderOf(port).loan != nullptr && thread_.Acquire(RevocationOf(peer)) != 0) {
      Fail(KernelFault::kPeerFailed, peer, call, call);
      return false;
    }
    Signal(&MailboxOf(peer, program_.rank).consumed, ++port.done, !IsSmall(port.bytes));
    return true;
  }

  SCCL_DEVICE void Signal(uint64_t* word, uint64_t value, bool fenced) const {
    if (fenced) return thread_.Release(word, value);
    thread_.Store(word, value);
  }

  SCCL_DEVICE void Fail(KernelFault fault, int peer, const Signature& expected,
                        const Signature& received) const {
    thread_.Store(RevocationOf(program_.rank), 1);
    if (thread_.Add(&program_.home->failures, 1) != 0) return;
    Window& window = *program_.window;
    window.peer = peer;
    window.expected = expected;
    window.received = received;
    thread_.Release(&window.fault, static_cast<uint64_t>(fault));
  }

  SCCL_DEVICE uint64_t* RevocationOf(int rank) const {
    return reinterpret_cast<uint64_t*>(program_.inboxes[rank]);
  }
  SCCL_DEVICE Mailbox& MailboxOf(int owner, int writer) const {
    return *reinterpret_cast<Mailbox*>(program_.inboxes[owner] + layout_.MailboxAt(writer, lane_));
  }
  SCCL_DEVICE Packet* PacketsOf(int owner, int writer, uint32_t message) const {
    return reinterpret_cast<Packet*>(program_.inboxes[owner] +
                                     layout_.PacketsAt(writer, lane_, message));
  }

  const Thread& thread_;
  const Program& program_;
  const Layout& layout_;
  Workspace& space_;
  bool pairwise_;
  uint32_t lane_;
};

}  // namespace sccl::gpu
