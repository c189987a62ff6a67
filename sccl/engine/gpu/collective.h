// A block's part in one collective: for each of its chunks, the three phases of the task.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sccl/engine/gpu/block.h"
#include "sccl/engine/gpu/links.h"
#include "sccl/engine/gpu/program.h"
#include "sccl/engine/gpu/reduce.h"

namespace sccl::gpu {

// Shared memory for a hub.
struct HubSpace {
  // The packets of each peer. This rank's own place holds the result that goes out as packets.
  alignas(16) std::byte unpacked[kPacketSpace];
  Ends ends;
};

template <class Thread>
class Collective {
 public:
  SCCL_DEVICE Collective(const Thread& thread, const Program& program, const Links<Thread>& links,
                         HubSpace& space, const Task& task, uint64_t number)
      : thread_(thread),
        program_(program),
        block_(thread, program),
        links_(links),
        space_(space),
        task_(task),
        formula_(task.formula),
        sequence_(static_cast<uint32_t>(number)) {}

  SCCL_DEVICE Signature call() const {
    Signature call = task_.signature;
    call.sequence = sequence_;
    return call;
  }

  SCCL_DEVICE bool Run() {
    factor_ = task_.factor_address != nullptr ? LoadBits(task_.factor_address, formula_.size)
                                              : task_.factor;
    uint32_t laps = 0;
    SCCL_ROLLED for (chunk_ = thread_.block(); chunk_ < task_.chunks;
                     chunk_ += program_.layout.task_blocks) {
      if (task_.send_count != 0 && !Scatter()) return false;
      if (task_.hub.sources != 0 && !RunHub()) return false;
      if (task_.receive_count != 0 && !Collect()) return false;
      if (++laps % 16 == 0 && thread_.thread() == 0) block_.PostProgress();
    }
    return !task_.lends || AwaitLoans();
  }

 private:
  using Message = typename Links<Thread>::Message;

  // The present chunk of a range. An empty range has chunk 0.
  struct Piece {
    bool exists;
    uint32_t count;
    uint64_t begin;
  };

  SCCL_DEVICE Piece PieceOf(const Range& range, int shift) const {
    const uint64_t begin = chunk_ << shift;
    const uint64_t left = range.count - begin;
    const uint32_t most = 1U << shift;
    return {chunk_ == 0 || begin < range.count, left < most ? static_cast<uint32_t>(left) : most,
            begin};
  }

  SCCL_DEVICE Signature SignatureOf(const Range& range) const {
    Signature signature = call();
    if (task_.uneven) signature.count = range.count;
    return signature;
  }

  // A signal stands for a landing. That is fenced like a slot, and like a loan it is void once its
  // writer has failed, since the writer's later copies then go ahead unchecked.
  SCCL_DEVICE uint32_t BytesOf(const Piece& piece, uint32_t size) const {
    return task_.only_signals ? program_.layout.slot_bytes : piece.count * size;
  }

  SCCL_DEVICE bool Scatter() const {
    const bool ok = block_.InTeams(task_.send_count, [&](Team team, uint32_t index) {
      const Leg& leg = task_.sends()[index];
      const Piece piece = PieceOf(leg, leg.chunk_shift);
      if (!piece.exists) return true;
      const std::byte* const from = leg.input + piece.begin * formula_.size;
      return links_.Send(team, leg.peer, from, BytesOf(piece, formula_.size),
                         {SignatureOf(leg), factor_, leg.lends ? from : nullptr}, call());
    });
    return links_.Close(ok, call());
  }

  SCCL_DEVICE bool Collect() const {
    const uint32_t size = formula_.output_size;
    const bool ok = block_.InTeams(task_.receive_count, [&](Team team, uint32_t index) {
      const Leg& leg = task_.receives()[index];
      const Piece piece = PieceOf(leg, leg.chunk_shift);
      if (!piece.exists) return true;
      std::byte* const to = leg.output + piece.begin * size;
      Message message{};
      if (leg.peer == program_.rank) {
        message.data = leg.input + piece.begin * size;
      } else if (!links_.Receive(team, leg.peer, to, BytesOf(piece, size), SignatureOf(leg), call(),
                                 message)) {
        return false;
      }
      if (!task_.only_signals) Copy(team, message.data, to, piece.count * size);
      return true;
    });
    return links_.Close(ok, call());
  }

  template <class Visit>
  SCCL_DEVICE bool ForPeersInTeams(Visit visit) const {
    return block_.InTeams(program_.layout.ranks - 1, [&](Team team, int index) {
      return visit(team, index < program_.rank ? index : index + 1);
    });
  }

  SCCL_DEVICE std::byte* UnpackedOf(int rank) const {
    return space_.unpacked + rank * program_.layout.packet_bytes;
  }

  // Its results leave only once the loans that they came from are known to have stood.
  SCCL_DEVICE bool RunHub() const {
    const Hub& hub = task_.hub;
    const Piece piece = PieceOf(hub, hub.chunk_shift);
    if (!piece.exists) return true;
    const uint32_t own = 1U << program_.rank;
    const uint32_t peers = hub.destinations & ~own;
    const uint32_t result_bytes = piece.count * formula_.output_size;
    const bool packs = links_.IsSmall(result_bytes);
    if (thread_.SyncAny(!OpenHub(piece, packs))) return false;

    // One unpacked result serves all peers.
    const uint32_t written = packs ? (hub.destinations & own) | (peers & -peers) : hub.destinations;
    const Chunk chunk{space_.ends, static_cast<int>(program_.layout.ranks), written, piece.count,
                      block_.whole()};
    if (hub.reduces) {
      Reduce(chunk, formula_);
    } else {
      int source = 0;
      while (!Has(hub.sources, source)) ++source;
      const auto destinations = [&](auto visit) { chunk.ForEachDestination(visit); };
      CopyToAll(chunk.team, space_.ends.sources[source], destinations, result_bytes);
    }
    if (peers != 0 && !packs) thread_.Flush();
    if (!links_.Close(true, call())) return false;
    if (peers == 0) return true;
    const bool ok = ForPeersInTeams([&](Team team, int peer) {
      return !Has(peers, peer) || links_.Send(team, peer, space_.ends.destinations[peer],
                                              result_bytes, {call(), 0, nullptr}, call());
    });
    return links_.Close(ok, call());
  }

  // Waits for the sources and for room at the destinations, and notes where they all are.
  SCCL_DEVICE bool OpenHub(const Piece& piece, bool packs) const {
    const Hub& hub = task_.hub;
    const int self = program_.rank;
    Ends& ends = space_.ends;
    if (thread_.thread() == thread_.threads() - 1) {
      if (Has(hub.sources, self)) ends.sources[self] = hub.input + piece.begin * formula_.size;
      if (Has(hub.destinations, self)) {
        ends.destinations[self] = hub.output + piece.begin * formula_.output_size;
      }
      ends.factors[self] = factor_;
    }
    return ForPeersInTeams([&](Team team, int peer) {
      if (Has(hub.destinations, peer) && team.leads()) {
        if (!packs && !links_.AwaitRoom(team, peer, /*fenced=*/true, call())) return false;
        ends.destinations[peer] = packs ? UnpackedOf(self) : links_.SlotFor(peer);
      }
      if (!Has(hub.sources, peer)) return true;
      Message message{};
      if (!links_.Receive(team, peer, UnpackedOf(peer), piece.count * formula_.size,
                          SignatureOf(hub), call(), message)) {
        return false;
      }
      if (team.leads()) {
        ends.sources[peer] = message.data;
        ends.factors[peer] = message.factor;
      }
      return true;
    });
  }

  SCCL_DEVICE bool AwaitLoans() const {
    return !thread_.SyncAny(!block_.InTeams(task_.send_count, [&](Team team, uint32_t index) {
      const Leg& leg = task_.sends()[index];
      const auto returned = [&] { return links_.Owes(leg.peer, 0, /*fenced=*/true); };
      return !leg.lends || !team.leads() || block_.Await(true, leg.peer, call(), returned);
    }));
  }

  const Thread& thread_;
  const Program& program_;
  Block<Thread> block_;
  const Links<Thread>& links_;
  HubSpace& space_;
  const Task& task_;
  const Formula& formula_;
  uint32_t sequence_;
  uint64_t factor_ = 0;
  uint64_t chunk_ = 0;
};

}  // namespace sccl::gpu
