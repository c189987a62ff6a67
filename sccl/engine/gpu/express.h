// A kernel for the commonest launch: one short collective in a single round. It sends what the
// interpreter would, so ranks may mix them, in a fraction of the instructions.
//
// A thread takes the same eight bytes of every message, from load to store. The block's last
// threads, one for each peer, see to the headers and receipts meanwhile.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sccl/engine/gpu/block.h"
#include "sccl/engine/gpu/lane.h"
#include "sccl/engine/gpu/ledger.h"
#include "sccl/engine/gpu/program.h"
#include "sccl/engine/gpu/sum.h"

namespace sccl::gpu {

// For more than kWidth / 2 ranks, and no more than kWidth.
template <class Thread, int kWidth>
class Express {
 public:
  SCCL_DEVICE Express(const Thread& thread, const Program& program)
      : thread_(thread),
        program_(program),
        brief_(program.brief),
        block_(thread, program),
        lane_(thread, program),
        begin_(thread.block() * brief_.chunk_words),
        words_(brief_.words - begin_ < brief_.chunk_words ? brief_.words - begin_
                                                          : brief_.chunk_words),
        sends_(brief_.sends & ~(1U << program.rank)),
        receives_(brief_.receives & ~(1U << program.rank)) {}

  // False if the kernel has failed.
  SCCL_DEVICE bool Run(uint64_t& calls) {
    thread_.Follow();
    calls = thread_.Load(&program_.home->calls) + 1;
    const uint64_t failures = thread_.Load(&program_.home->failures);
    SCCL_UNROLL for (int peer = 0; peer < kWidth; ++peer) done_[peer] = lane_.MessagesOf(peer);
    call_ = program_.tasks()->signature;
    call_.sequence = static_cast<uint32_t>(calls);

    bool ok = failures == 0;
    ForOwnPeers([&](int peer) { ok = ok && (!Has(sends_, peer) || SendHeader(peer)); });
    if (ok && thread_.block() == 0) Announce(block_.whole(), calls);
    ForOwnPeers([&](int peer) { ok = ok && (!Has(receives_, peer) || CheckHeader(peer, calls)); });
    SCCL_ROLLED for (uint32_t at = thread_.thread(); ok && 2 * at < words_;
                     at += thread_.threads()) {
      ok = Exchange(at);
    }
    if (thread_.SyncAny(!ok)) return false;
    ForOwnPeers([&](int peer) {
      Home::Messages done = DoneWith(peer);
      if (Has(sends_, peer)) ++done.sent;
      if (Has(receives_, peer)) thread_.ReleaseReads(lane_.ReceiptTo(peer), ++done.received);
      lane_.MessagesOf(peer) = done;
    });
    return true;
  }

 private:
  using Words = Lanes<uint32_t, 2>;

  template <class Visit>
  SCCL_DEVICE void ForOwnPeers(Visit visit) const {
    const int from_end = thread_.threads() - 1 - thread_.thread();
    SCCL_ROLLED for (int peer = from_end; peer < kWidth; peer += thread_.threads()) visit(peer);
  }

  // Registers cannot be indexed at run time.
  SCCL_DEVICE Home::Messages DoneWith(int peer) const {
    Home::Messages done = done_[0];
    SCCL_UNROLL for (int i = 1; i < kWidth; ++i) done = i == peer ? done_[i] : done;
    return done;
  }

  SCCL_DEVICE bool SendHeader(int peer) const {
    const uint32_t sent = DoneWith(peer).sent;
    const auto has_room = [&] {
      return OwesAtMost(kSlots - 1, sent, thread_.Load(lane_.ReceiptFrom(peer)));
    };
    if (!block_.Await(true, peer, call_, has_room)) return false;
    lane_.Announce(peer, sent, As<HeaderWords>(Header{call_, 0, nullptr}), /*fenced=*/false);
    if (__builtin_expect(Restamps(sent), 0)) lane_.Restamp({0, 1}, peer, sent, 4 * words_);
    return true;
  }

  SCCL_DEVICE void Announce(Team team, uint64_t calls) const {
    Ledger<Thread>(thread_, program_).Announce(team, *program_.tasks(), calls);
  }

  SCCL_DEVICE bool CheckHeader(int peer, uint64_t calls) const {
    Header header;
    const auto has_come = [&] { return lane_.Peek(peer, DoneWith(peer).received, header, [] {}); };
    if (!block_.Await(true, peer, call_, has_come)) return false;
    if (__builtin_expect(header.signature == call_, 1)) return true;
    Announce({0, 1}, calls);  // Threads that start after the failure will not post their part.
    block_.Fail(KernelFault::kMismatch, peer, call_, header.signature);
    return false;
  }

  // The waits here are not posted, as those for the headers say more.
  SCCL_DEVICE bool Exchange(uint32_t at) const {
    const uint32_t word = begin_ + 2 * at;
    const bool has_second = 2 * at + 1 < words_;
    Words data[kWidth] = {};
    SCCL_UNROLL for (int rank = 0; rank < kWidth; ++rank) {
      if (Has(brief_.sends, rank)) data[rank].at[0] = Get<uint32_t>(brief_.from[rank], word);
      if (Has(brief_.sends, rank) && has_second)
        data[rank].at[1] = Get<uint32_t>(brief_.from[rank], word + 1);
    }
    if (!block_.Await(false, kAnySource, call_, [&] { return AllHaveRoom(); })) return false;
    SCCL_UNROLL for (int peer = 0; peer < kWidth; ++peer) {
      if (Has(sends_, peer))
        lane_.To(peer, done_[peer].sent).Store(at, data[peer].at[0], data[peer].at[1]);
    }
    if (!block_.Await(false, kAnySource, call_, [&] { return AllHaveCome(at, data); }))
      return false;
    const auto put = [&](std::byte* to, const Words& value) {
      Put(to, word, value.at[0]);
      if (has_second) Put(to, word + 1, value.at[1]);
    };
    if (brief_.sum != nullptr) {
      put(brief_.sum, Sum(data));
    } else {
      SCCL_UNROLL for (int rank = 0; rank < kWidth; ++rank) {
        if (Has(brief_.receives, rank)) put(brief_.to[rank], data[rank]);
      }
    }
    return true;
  }

  SCCL_DEVICE bool AllHaveRoom() const {
    uint64_t receipts[kWidth] = {};
    SCCL_UNROLL for (int peer = 0; peer < kWidth; ++peer) {
      if (Has(sends_, peer)) receipts[peer] = thread_.Load(lane_.ReceiptFrom(peer));
    }
    bool all = true;
    SCCL_UNROLL for (int peer = 0; peer < kWidth; ++peer) {
      all &= !Has(sends_, peer) || OwesAtMost(kSlots - 1, done_[peer].sent, receipts[peer]);
    }
    return all;
  }

  SCCL_DEVICE bool AllHaveCome(uint32_t at, Words (&data)[kWidth]) const {
    PacketPair pairs[kWidth] = {};
    SCCL_UNROLL for (int peer = 0; peer < kWidth; ++peer) {
      if (Has(receives_, peer)) pairs[peer] = lane_.From(peer, done_[peer].received).Load(at);
    }
    bool all = true;
    SCCL_UNROLL for (int peer = 0; peer < kWidth; ++peer) {
      if (!Has(receives_, peer)) continue;
      all &= lane_.From(peer, done_[peer].received).Holds(pairs[peer]);
      data[peer] = {
          {static_cast<uint32_t>(pairs[peer].at[0]), static_cast<uint32_t>(pairs[peer].at[1])}};
    }
    return all;
  }

  SCCL_DEVICE Words Sum(const Words (&data)[kWidth]) const {
    const Formula& formula = program_.tasks()->formula;
    const auto ranks = static_cast<int>(program_.layout.ranks);
    const bool averages = formula.op == ReduceOp::kAvg;
    if (formula.type == DataType::kFloat32) return SumOf<float>(data, ranks, averages);
    return formula.type == DataType::kBfloat16 ? SumOf<Bfloat16>(data, ranks, averages)
                                               : SumOf<Float16>(data, ranks, averages);
  }

  const Thread& thread_;
  const Program& program_;
  const Brief& brief_;
  Block<Thread> block_;
  Lane<Thread> lane_;
  uint32_t begin_;  // This block's words.
  uint32_t words_;
  uint32_t sends_;  // Peers only.
  uint32_t receives_;
  Home::Messages done_[kWidth];
  Signature call_;
};

template <class Thread>
SCCL_DEVICE void RunExpress(const Thread& thread, const Program& program) {
  uint64_t calls = 0;
  bool ok = false;
  if (program.layout.ranks == 2) {
    ok = Express<Thread, 2>(thread, program).Run(calls);
  } else if (program.layout.ranks <= 4) {
    ok = Express<Thread, 4>(thread, program).Run(calls);
  } else {
    ok = Express<Thread, Brief::kMostRanks>(thread, program).Run(calls);
  }
  thread.Lead();
  Ledger<Thread>(thread, program).Conclude(ok, program.tasks(), calls);
}

}  // namespace sccl::gpu
