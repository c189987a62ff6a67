// The kernels' bodies, written once for GPUs and for the CPU threads that stand in for them in
// tests. links.h says what a Thread is.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "sccl/engine/gpu/links.h"
#include "sccl/engine/gpu/program.h"
#include "sccl/engine/gpu/reduce.h"
#include "sccl/engine/gpu/transfers.h"

namespace sccl::gpu {

template <class Thread>
class Interpreter {
 public:
  SCCL_DEVICE Interpreter(const Thread& thread, const Program& program, Workspace& space)
      : thread_(thread),
        program_(program),
        space_(space),
        home_(*program.home),
        links_(thread, program, space),
        leads_(thread.thread() == 0) {}

  SCCL_DEVICE void Run() {
    calls_ = thread_.Load(&home_.calls);
    links_.ForOwnPorts([&](int peer, bool sends) {
      links_.PortOf(peer, sends).done = links_.CounterOf(peer, sends);
      links_.PortOf(peer, sends).open = false;
    });
    if (!thread_.SyncAny(leads_ && thread_.Load(&home_.failures) != 0)) {
      if (links_.pairwise()) {
        Transfers<Thread>(thread_, program_, space_, links_).Run();
      } else {
        int task = 0;
        while (task < program_.task_count && RunTask(task)) ++task;
      }
    }
    links_.ForOwnPorts([&](int peer, bool sends) {
      links_.CounterOf(peer, sends) = links_.PortOf(peer, sends).done;
    });
    if (IsLastOf(thread_.blocks(), &home_.blocks_done)) Conclude();
  }

 private:
  // Where a chunk of an action comes from and goes to.
  struct Ends {
    SCCL_DEVICE const std::byte* Source(int rank) const {
      return rank == self ? input : space->in[rank].data;
    }
    SCCL_DEVICE std::byte* Destination(int rank) const {
      return rank == self ? output : space->out[rank].data;
    }
    SCCL_DEVICE uint64_t Factor(int rank) const {
      return rank == self ? factor : links->FactorFrom(rank);
    }

    const Workspace* space;
    const Links<Thread>* links;
    const std::byte* input;
    std::byte* output;
    uint64_t factor;
    int self;
  };

  // Counts this block, and tells all its threads whether that makes `blocks`.
  SCCL_DEVICE bool IsLastOf(int blocks, uint64_t* counter) const {
    if (blocks > 1) thread_.Flush();
    thread_.Sync();
    return blocks == 1 ||
           thread_.SyncAny(leads_ && thread_.Add(counter, 1) + 1 == static_cast<uint64_t>(blocks));
  }

  SCCL_DEVICE bool RunTask(int index) {
    const Task& task = program_.tasks[index];
    if (task.starts_call) ++calls_;
    call_ = task.signature;
    call_.sequence = static_cast<uint32_t>(calls_);
    if (task.starts_call && thread_.block() == 0) Announce(task);
    if (!AwaitInput(task, index)) return false;
    factor_ = task.factor_address != nullptr ? LoadBits(task.factor_address, task.formula.size)
                                             : task.factor;

    const Action* const first = &program_.actions[task.first_action];
    const Action* const end = first + task.action_count;
    uint32_t laps = 0;
    for (uint64_t chunk = thread_.block(); chunk < task.chunks;
         chunk += program_.layout.task_blocks) {
      for (const Action *round = first, *next = first; round != end; round = next) {
        while (next != end && next->round == round->round) ++next;
        if (!RunRound(task, round, next, chunk)) return false;
      }
      if (leads_ && ++laps % 16 == 0) thread_.Store(&links_.activity().progress, thread_.Now());
    }
    if (!AwaitLoans(first, end)) return false;
    if (index + 1 < program_.task_count &&
        IsLastOf(program_.task_blocks, &home_.blocks_past[index]) && leads_) {
      Retire(task);
    }
    return true;
  }

  // Packets spare the record a fence, which would cross the bus.
  SCCL_DEVICE void Announce(const Task& task) const {
    const auto* const record = reinterpret_cast<const std::byte*>(&task);
    for (int i = thread_.thread(); i < 2 * kRecordWords; i += thread_.threads()) {
      thread_.Store(&program_.window->history[calls_ % kHistory][i],
                    Stamp(Get<uint32_t>(record, i), calls_));
    }
    if (leads_) thread_.Store(&program_.window->head, calls_);
  }

  SCCL_DEVICE void Retire(const Task& task) const {
    if (task.arrivals != nullptr) thread_.Add(task.arrivals, -uint64_t{task.arrivals_needed});
    if (task.ends_call) thread_.Store(&program_.window->tail, calls_);
  }

  SCCL_DEVICE bool AwaitInput(const Task& task, int index) const {
    const bool joins = task.depends && program_.task_blocks > 1;
    if (!joins && task.arrivals == nullptr) return true;
    const auto ready = [&] {
      return (!joins || thread_.Acquire(&home_.blocks_past[index - 1]) ==
                            static_cast<uint64_t>(program_.task_blocks)) &&
             (task.arrivals == nullptr || thread_.Acquire(task.arrivals) >= task.arrivals_needed);
    };
    // A wait for this rank's other blocks is not posted, as it would hide whom those wait for.
    const int peer = task.arrivals != nullptr ? program_.rank : kAnySource;
    return !thread_.SyncAny(leads_ && !links_.Await(peer, call_, ready));
  }

  SCCL_DEVICE bool AwaitLoans(const Action* action, const Action* end) const {
    uint32_t borrowers = 0;
    for (; action != end; ++action) borrowers |= action->lends ? action->destinations : 0;
    if (borrowers == 0) return true;
    bool failed = false;
    links_.ForOwnPorts([&](int peer, bool sends) {
      if (!sends || (borrowers >> peer & 1) == 0 || failed) return;
      failed = !links_.Await(peer, call_, [&] { return links_.Owes(peer, 0); });
    });
    return !thread_.SyncAny(failed);
  }

  // Elements in a chunk, or -1 if the action has no such chunk. An empty action has chunk 0.
  SCCL_DEVICE static int CountOf(const Task& task, const Action& action, uint64_t chunk) {
    const uint64_t begin = chunk << action.chunk_shift;
    if (chunk != 0 && begin >= action.count) return -1;
    const uint64_t most = task.only_signals ? 0 : uint64_t{1} << action.chunk_shift;
    return static_cast<int>(action.count - begin < most ? action.count - begin : most);
  }

  // What round 0 sends, round 1 receives, and that is the input. Later messages carry results.
  SCCL_DEVICE bool OpenPort(const Task& task, const Action& action, uint64_t chunk, int peer,
                            bool sends) const {
    const int count = CountOf(task, action, chunk);
    if (count < 0) return true;
    const bool raw = action.round == (sends ? 0 : 1);
    // A signal stands for a landing. That is fenced like a slot, and like a loan it is void once
    // its writer has failed, since the writer's later copies then go ahead unchecked.
    const uint32_t bytes = task.only_signals
                               ? program_.layout.slot_bytes
                               : count * (raw ? task.formula.size : task.formula.output_size);
    Header header{call_, factor_, nullptr};
    if (task.only_signals) header.loan = program_.inboxes[program_.rank];
    if (task.uneven) header.signature.count = action.count;
    if (action.lends)
      header.loan = action.input + (chunk << action.chunk_shift) * task.formula.size;
    bool failed = false;
    const auto opens = [&] {
      return sends ? links_.TrySend(peer, bytes, header)
                   : links_.TryReceive(peer, bytes, header.signature, failed);
    };
    return links_.Await(peer, call_, opens) && !failed;
  }

  SCCL_DEVICE bool RunRound(const Task& task, const Action* first, const Action* end,
                            uint64_t chunk) const {
    bool failed = false;
    links_.ForOwnPorts([&](int peer, bool sends) {
      const Action* action = first;
      while (action != end && ((sends ? action->destinations : action->sources) >> peer & 1) == 0) {
        ++action;
      }
      if (action == end || peer == program_.rank || failed) return;
      failed = !OpenPort(task, *action, chunk, peer, sends);
    });
    if (thread_.SyncAny(failed)) return false;
    return links_.Exchange(call_, [&] {
      for (const Action* action = first; action != end; ++action) Move(task, *action, chunk);
    });
  }

  SCCL_DEVICE void Move(const Task& task, const Action& action, uint64_t index) const {
    const int count = CountOf(task, action, index);
    if (count <= 0) return;
    const Formula& formula = task.formula;
    const uint64_t begin = index << action.chunk_shift;
    const int self = program_.rank;
    const auto own = [self](Ranks ranks) { return (ranks >> self & 1) != 0; };
    Chunk<Ends> chunk{
        {&space_, &links_, action.input + (own(action.sources) ? begin * formula.size : 0),
         action.output + (own(action.destinations) ? begin * formula.output_size : 0), factor_,
         self},
        0,
        action.reduces ? static_cast<int>(program_.layout.ranks) : 1,
        action.destinations,
        static_cast<uint32_t>(count),
        static_cast<uint32_t>(thread_.thread()),
        static_cast<uint32_t>(thread_.threads())};
    if (action.reduces) return Reduce(chunk, formula);
    while ((action.sources >> chunk.first_source & 1) == 0) ++chunk.first_source;
    // Neither a borrower nor a buffer that is its own source needs a copy.
    const std::byte* const source = chunk.ends.Source(chunk.first_source);
    for (int rank = 0; action.destinations >> rank != 0; ++rank) {
      const std::byte* const to = chunk.ends.Destination(rank);
      if (to == nullptr || to == source) chunk.destinations &= ~(1U << rank);
    }
    if (chunk.destinations == 0) return;
    Copy(chunk, count * (action.round == 0 ? formula.size : formula.output_size));
  }

  // For the block that ends last.
  SCCL_DEVICE void Conclude() {
    const bool failed = thread_.SyncAny(leads_ && thread_.Load(&home_.failures) != 0);
    if (failed) SpoilOutputs();
    if (!leads_) return;
    thread_.Store(&home_.blocks_done, 0);
    if (program_.transfer_count != 0) {
      thread_.Store(&program_.window->activities[1].progress, thread_.Now());
    }
    if (failed || program_.task_count == 0) return;
    if (links_.pairwise()) {
      for (int i = 0; i < program_.task_count; ++i) calls_ += program_.tasks[i].starts_call ? 1 : 0;
    }
    for (int i = 0; i + 1 < program_.task_count; ++i) thread_.Store(&home_.blocks_past[i], 0);
    thread_.Store(&home_.calls, calls_);
    Retire(program_.tasks[program_.task_count - 1]);
  }

  SCCL_DEVICE void SpoilOutputs() const {
    for (int i = 0; i < program_.task_count; ++i) {
      const Task& task = program_.tasks[i];
      for (int j = 0; j < task.action_count; ++j) {
        const Action& action = program_.actions[task.first_action + j];
        if (action.output == nullptr) continue;
        Spoil(action.output, action.count, task.formula.output_type, task.formula.output_size,
              thread_.thread(), thread_.threads());
      }
      thread_.Sync();  // Outputs may overlap.
    }
    for (int i = 0; i < program_.transfer_count; ++i) {
      const Transfer& transfer = program_.transfers[i];
      if (transfer.sends) continue;
      Spoil(transfer.data, transfer.count, transfer.type, transfer.size, thread_.thread(),
            thread_.threads());
    }
  }

  const Thread& thread_;
  const Program& program_;
  Workspace& space_;
  Home& home_;
  Links<Thread> links_;
  bool leads_;
  uint64_t calls_ = 0;  // Started, the present one included.
  Signature call_;
  uint64_t factor_ = 0;
};

template <class Thread>
SCCL_DEVICE void RunAudit(const Thread& thread, const Audit& audit) {
  if (audit.closes) {
    thread.Add(&audit.home->failures, 1);
    return;
  }
  const Layout& layout = audit.layout;
  uint64_t debtors[2] = {};
  for (uint32_t lane = 0; lane < layout.lanes(); ++lane) {
    for (uint32_t peer = 0; peer < layout.ranks; ++peer) {
      const auto* mailbox = reinterpret_cast<Mailbox*>(audit.inbox + layout.MailboxAt(peer, lane));
      if (static_cast<uint32_t>(thread.Acquire(&mailbox->consumed)) !=
          audit.home->sent[lane][peer]) {
        debtors[lane < layout.task_lanes ? 0 : 1] |= 1U << peer;
      }
    }
  }
  for (int i = 0; i < 2; ++i) thread.Store(&audit.window->activities[i].debtors, debtors[i]);
}

template <class Thread>
SCCL_DEVICE void PassGate(const Thread& thread, const Gate& gate) {
  while (thread.Acquire(gate.closed) == 0) {
    if (thread.Acquire(gate.word) == 0) return thread.Release(gate.word, gate.value);
    thread.Relax();
  }
}

}  // namespace sccl::gpu
