// The kernel's body, written once for GPUs and for the CPU threads that stand in for them in tests.
//
// A Thread knows its place (block, blocks, thread, threads), and provides:
//   bool SyncAny(bool)       a barrier for the block, which says whether any thread passed true
//   uint64_t Acquire(word)   a load that later accesses stay behind, system-wide
//   void Release(word, v)    a store that earlier accesses stay ahead of, system-wide
//   void Store(word, v)      a store in no particular order, which others may read meanwhile
//   uint64_t Add(word, v)    an atomic add with both orders, which returns the old value
//   void Relax()             a pause between polls
// An access that SyncAny orders before a Release is covered by it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sccl/engine/gpu/move.h"
#include "sccl/engine/gpu/program.h"

namespace sccl::gpu {

template <class Thread>
class Interpreter {
 public:
  SCCL_DEVICE Interpreter(const Thread& thread, const Program& program, Operands& operands)
      : thread_(thread),
        program_(program),
        operands_(operands),
        own_(*program.inboxes[program.rank]),
        window_(*program.window),
        block_(thread.block()),
        signature_(program.signature) {}

  SCCL_DEVICE void Run() {
    const uint64_t number = thread_.Acquire(&own_.calls_finished) + 1;
    signature_.sequence = static_cast<uint32_t>(number);
    if (thread_.SyncAny(thread_.Acquire(&own_.failures) != 0)) return;
    const bool leads = thread_.thread() == 0;
    if (leads && block_ == 0) Announce(number);

    uint32_t laps = 0;
    for (uint64_t chunk = block_; chunk < program_.chunks; chunk += program_.blocks) {
      for (uint32_t i = 0; i < program_.step_count; ++i) {
        if (!RunChunk(program_.steps[i], chunk)) return;
      }
      if (leads && ++laps % 64 == 0) thread_.Store(&window_.progress, chunk);
    }

    thread_.SyncAny(false);
    if (leads &&
        thread_.Add(&own_.blocks_finished, 1) + 1 == static_cast<uint64_t>(thread_.blocks())) {
      thread_.Release(&own_.blocks_finished, 0);
      thread_.Release(&own_.calls_finished, number);
      thread_.Release(&window_.tail, number);
    }
  }

 private:
  // Reading the window crosses the bus, so it is looked at only once in this many polls.
  static constexpr uint32_t kPollsPerCheck = 1024;

  SCCL_DEVICE void Announce(uint64_t number) const {
    uint64_t* const record = window_.history[number % kHistory];
    for (int i = 0; i < kRecordWords; ++i) thread_.Store(&record[i], program_.record[i]);
    thread_.Release(&window_.head, number);
  }

  // Each thread looks after some of the ports; all move the data.
  SCCL_DEVICE bool RunChunk(const Program::Step& step, uint64_t chunk) const {
    const uint64_t begin = chunk * step.chunk_bytes;
    if (chunk != 0 && begin >= step.bytes) return true;
    const uint64_t left = step.bytes - begin;
    const int ports = step.source_count + step.destination_count;

    bool failed = false;
    for (int i = thread_.thread(); i < ports && !failed; i += thread_.threads()) {
      const Program::Port& port = program_.ports[step.first_port + i];
      failed = i < step.source_count
                   ? !OpenSource(port, begin, operands_.sources[i])
                   : !OpenDestination(port, begin, operands_.destinations[i - step.source_count]);
    }
    if (thread_.SyncAny(failed)) return false;
    Move(thread_, signature_, step, operands_,
         left < step.chunk_bytes ? static_cast<uint32_t>(left) : step.chunk_bytes);
    thread_.SyncAny(false);

    for (int i = thread_.thread(); i < ports; i += thread_.threads()) {
      const int peer = program_.ports[step.first_port + i].peer;
      if (peer < 0) continue;
      Mailbox& theirs = MailboxOf(peer, program_.rank);
      if (i < step.source_count) {
        thread_.Release(&theirs.consumed, ++own_.received[block_][peer]);
      } else {
        theirs.signatures[own_.sent[block_][peer] % kSlots] = signature_;
        thread_.Release(&theirs.arrived, ++own_.sent[block_][peer]);
      }
    }
    thread_.SyncAny(false);  // The next step may give these counters to other threads.
    return true;
  }

  SCCL_DEVICE bool OpenSource(const Program::Port& port, uint64_t begin,
                              const std::byte*& data) const {
    if (port.peer < 0) {
      data = program_.input + port.offset + begin;
      return true;
    }
    const uint64_t message = own_.received[block_][port.peer];
    const Mailbox& mailbox = MailboxOf(program_.rank, port.peer);
    if (!AwaitAtLeast(&mailbox.arrived, message + 1, port.peer)) return false;
    data = Slot(program_.rank, port.peer, message);
    const Signature received = mailbox.signatures[message % kSlots];
    if (received == signature_) return true;
    if (thread_.Add(&own_.failures, 1) == 0) {
      window_.expected = signature_;
      window_.received = received;
      thread_.Release(&window_.mismatch_from, port.peer + 1);
    }
    return false;
  }

  SCCL_DEVICE bool OpenDestination(const Program::Port& port, uint64_t begin,
                                   std::byte*& data) const {
    if (port.peer < 0) {
      data = program_.output + port.offset + begin;
      return true;
    }
    const uint64_t message = own_.sent[block_][port.peer];
    data = Slot(port.peer, program_.rank, message);
    return message < kSlots || AwaitAtLeast(&MailboxOf(program_.rank, port.peer).consumed,
                                            message + 1 - kSlots, port.peer);
  }

  SCCL_DEVICE bool AwaitAtLeast(const uint64_t* counter, uint64_t needed, int peer) const {
    for (uint32_t polls = 1; thread_.Acquire(counter) < needed; ++polls) {
      thread_.Relax();
      if (polls % kPollsPerCheck != 0) continue;
      thread_.Store(&window_.waiting_for, peer);
      if (thread_.Acquire(&own_.failures) != 0 || thread_.Acquire(&window_.stop) != 0) {
        thread_.Add(&own_.failures, 1);
        return false;
      }
    }
    return true;
  }

  SCCL_DEVICE Mailbox& MailboxOf(int owner, int writer) const {
    return program_.inboxes[owner]->mailboxes[block_][writer];
  }

  SCCL_DEVICE std::byte* Slot(int owner, int writer, uint64_t message) const {
    const size_t index =
        (static_cast<size_t>(block_) * program_.ranks + writer) * kSlots + message % kSlots;
    return reinterpret_cast<std::byte*>(program_.inboxes[owner] + 1) + index * program_.slot_bytes;
  }

  const Thread& thread_;
  const Program& program_;
  Operands& operands_;
  Inbox& own_;
  Window& window_;
  int block_;
  Signature signature_;
};

}  // namespace sccl::gpu
