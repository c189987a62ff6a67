// A block's part in a launch's sends and receives. Each direction of each link works through its
// own in order, and the block serves whichever are ready, so that none waits for another.
#pragma once

#include <cstdint>

#include "sccl/engine/gpu/block.h"
#include "sccl/engine/gpu/links.h"
#include "sccl/engine/gpu/move.h"
#include "sccl/engine/gpu/program.h"

namespace sccl::gpu {

// Shared memory: where each link is, in and then out.
struct TransferSpace {
  struct Cursor {
    uint64_t offset;
    int32_t transfer;
    bool ready;
  } cursors[2][kMaxRanks];
};

template <class Thread>
class Transfers {
 public:
  SCCL_DEVICE Transfers(const Thread& thread, const Program& program, const Links<Thread>& links,
                        TransferSpace& space)
      : thread_(thread), program_(program), block_(thread, program), links_(links), space_(space) {}

  SCCL_DEVICE bool Run() const {
    ForOwnCursors([&](Cursor& cursor, int peer, bool sends) { Seek(cursor, peer, sends, 0); });
    typename Block<Thread>::Vigil vigil;
    SCCL_ROLLED for (uint32_t laps = 0;;) {
      bool ready = false;
      const Transfer* waiting = nullptr;
      ForOwnCursors([&](Cursor& cursor, int peer, bool sends) {
        if (cursor.transfer == program_.transfer_count) return;
        waiting = &program_.transfers()[cursor.transfer];
        cursor.ready =
            sends ? links_.Owes(peer, kSlots - 1, /*fenced=*/false) : links_.HasNews(peer);
        ready |= cursor.ready;
      });
      if (!thread_.SyncAny(waiting != nullptr)) return true;
      if (!thread_.SyncAny(ready)) {
        if (thread_.SyncAny(waiting != nullptr &&
                            !block_.Linger(vigil, true, waiting->peer, CallOf(*waiting)))) {
          return false;
        }
        continue;
      }
      vigil = {};
      if (laps++ % 16 == 0 && thread_.thread() == 0) block_.PostProgress();
      if (!links_.Close(MoveReady(/*sends=*/true) && MoveReady(/*sends=*/false), {})) return false;
      ForOwnCursors([&](Cursor& cursor, int peer, bool sends) {
        if (!cursor.ready) return;
        cursor.offset += uint64_t{program_.layout.transfer_blocks} * program_.layout.slot_bytes;
        if (cursor.offset >= BytesOf(program_.transfers()[cursor.transfer])) {
          Seek(cursor, peer, sends, cursor.transfer + 1);
        }
      });
    }
  }

 private:
  using Cursor = TransferSpace::Cursor;

  SCCL_DEVICE static uint64_t BytesOf(const Transfer& transfer) {
    return transfer.count * transfer.size;
  }

  // What both sides sign a message with.
  SCCL_DEVICE static Signature MessageOf(const Transfer& transfer) {
    return {transfer.count, Operation::kSend, transfer.type, transfer.type, {}, 0, transfer.tag, 0};
  }

  SCCL_DEVICE static Signature CallOf(const Transfer& transfer) {
    Signature call = MessageOf(transfer);
    call.operation = transfer.sends ? Operation::kSend : Operation::kRecv;
    call.root = transfer.peer;
    return call;
  }

  template <class Visit>
  SCCL_DEVICE void ForOwnCursors(Visit visit) const {
    links_.ForOwnLinks([&](int peer) {
      SCCL_ROLLED for (int sends = 0; sends < 2; ++sends)
          visit(space_.cursors[sends][peer], peer, sends != 0);
    });
  }

  // Goes to this block's first chunk in the next transfer. An empty one has chunk 0.
  SCCL_DEVICE void Seek(Cursor& cursor, int peer, bool sends, int index) const {
    const uint64_t offset =
        static_cast<uint64_t>(thread_.block() - program_.task_blocks) * program_.layout.slot_bytes;
    SCCL_ROLLED for (; index < program_.transfer_count; ++index) {
      const Transfer& transfer = program_.transfers()[index];
      if (transfer.peer == peer && transfer.sends == sends &&
          (offset == 0 || offset < BytesOf(transfer))) {
        break;
      }
    }
    cursor = {offset, index, false};
  }

  SCCL_DEVICE bool MoveReady(bool sends) const {
    const Team team = block_.whole();
    SCCL_ROLLED for (uint32_t peer = 0; peer < program_.layout.ranks; ++peer) {
      const Cursor& cursor = space_.cursors[sends ? 1 : 0][peer];
      if (!cursor.ready) continue;
      const Transfer& transfer = program_.transfers()[cursor.transfer];
      std::byte* const data = transfer.data + cursor.offset;
      const uint64_t left = BytesOf(transfer) - cursor.offset;
      const uint32_t most = program_.layout.slot_bytes;
      const uint32_t bytes = left < most ? static_cast<uint32_t>(left) : most;
      const Signature signature = MessageOf(transfer);
      typename Links<Thread>::Message message{data, 0};
      if (!(sends
                ? links_.Send(team, peer, data, bytes, {signature, 0, nullptr}, CallOf(transfer))
                : links_.Receive(team, peer, data, bytes, signature, CallOf(transfer), message))) {
        return false;
      }
      if (!sends) Copy(team, message.data, data, bytes);
    }
    return true;
  }

  const Thread& thread_;
  const Program& program_;
  Block<Thread> block_;
  const Links<Thread>& links_;
  TransferSpace& space_;
};

}  // namespace sccl::gpu
