// One block's place in the launch, and its waits, none of which outlives a failure.
//
// A Thread knows its place (block, blocks, thread, and threads, which is 2^log_threads), and has
// all the memory ordering:
//
//   Sync()             A barrier for the block.
//   SyncAny(bool)      The same, which says whether any thread passed true.
//   Flush()            Lets another thread's Release, after a barrier, cover this one's accesses.
//   Load, Store        Of a word, whole and in no particular order, system-wide.
//   Acquire            A load that later accesses stay behind, as do the block's after a barrier.
//   Release            A store that earlier accesses stay ahead of.
//   ReleaseLocally     The same, for readers on this GPU.
//   ReleaseReads       A store that stays behind the loads whose values the block has used.
//   Add                An atomic add with both orders, on this GPU. It returns the old value.
//   Follow(), Lead()   Waits for the stream's previous kernel; lets its next one get ready. Lead
//                      follows all waits: that kernel could fill the GPU, and keep out a peer's.
//   Relax(), Now()     A pause between polls; a steady clock.
#pragma once

#include <cstdint>

#include "sccl/engine/gpu/layout.h"
#include "sccl/engine/gpu/move.h"
#include "sccl/engine/gpu/program.h"

namespace sccl::gpu {

SCCL_DEVICE bool Has(uint32_t ranks, int rank) { return (ranks >> rank & 1) != 0; }

// Of 1 to 32.
SCCL_DEVICE int CeilLog2(uint32_t value) {
  if (value <= 4) return value <= 2 ? static_cast<int>(value / 2) : 2;
  if (value <= 16) return value <= 8 ? 3 : 4;
  return 5;
}

template <class Thread>
class Block {
 public:
  SCCL_DEVICE Block(const Thread& thread, const Program& program)
      : thread_(thread), program_(program) {}

  SCCL_DEVICE bool pairwise() const { return thread_.block() >= program_.task_blocks; }
  SCCL_DEVICE Team whole() const {
    return {static_cast<uint32_t>(thread_.thread()), static_cast<uint32_t>(thread_.threads())};
  }

  // Cuts the block into teams, and calls `visit(team, i)` for each i below `count` in one of them.
  // Stops at the first that returns false.
  template <class Visit>
  SCCL_DEVICE bool InTeams(uint32_t count, Visit visit) const {
    const int log_count = CeilLog2(count);
    const int shift = thread_.log_threads() > log_count ? thread_.log_threads() - log_count : 0;
    const auto [thread, threads] = whole();
    const Team team{thread & ((1U << shift) - 1), 1U << shift};
    SCCL_ROLLED for (uint32_t i = thread >> shift; i < count; i += threads >> shift) {
      if (!visit(team, i)) return false;
    }
    return true;
  }

  SCCL_DEVICE void PostProgress() const { thread_.Store(&activity().progress, thread_.Now()); }

  // A wait that is polled piecemeal.
  struct Vigil {
    uint32_t polls = 0;
    uint64_t since = 0;
  };

  // Follows a poll in vain. False if the wait must end, in which case the kernel has failed.
  // Looking at the window crosses the bus, so a team mostly leaves that to its leader.
  SCCL_DEVICE bool Linger(Vigil& vigil, bool leads, int peer, const Signature& call) const {
    thread_.Relax();
    if (__builtin_expect(++vigil.polls % Thread::kPollsPerCheck != 0, 1)) return true;
    if (thread_.Load(&program_.home->failures) != 0) return false;
    if (!leads && vigil.polls % (64 * Thread::kPollsPerCheck) != 0) return true;
    const uint64_t now = thread_.Now();
    if (vigil.since == 0) vigil.since = now;
    if (peer != kAnySource) {
      const auto words = As<Lanes<uint64_t, 3>>(call);
      SCCL_UNROLL for (int i = 0; i < 3; ++i) thread_.Store(&activity().signature[i], words.at[i]);
      thread_.Store(&activity().peer, peer);
    }
    thread_.Store(&activity().polls, now);
    const bool stopped = thread_.Load(&program_.window->stop) != 0;
    if (!stopped && (now < vigil.since || now - vigil.since < program_.patience)) return true;
    Fail(stopped ? KernelFault::kStopped : KernelFault::kTimeout, peer, call, call);
    return false;
  }

  template <class Ready>
  SCCL_DEVICE bool Await(bool leads, int peer, const Signature& call, Ready ready) const {
    SCCL_ROLLED for (Vigil vigil; __builtin_expect(!ready(), 0);) {
      if (!Linger(vigil, leads, peer, call)) return false;
    }
    return true;
  }

  // The word that is set once the rank's loans are void.
  SCCL_DEVICE uint64_t* RevocationOf(int rank) const {
    return reinterpret_cast<uint64_t*>(program_.inboxes[rank]);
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

 private:
  SCCL_DEVICE Window::Activity& activity() const {
    return program_.window->activities[pairwise() ? 1 : 0];
  }

  const Thread& thread_;
  const Program& program_;
};

}  // namespace sccl::gpu
