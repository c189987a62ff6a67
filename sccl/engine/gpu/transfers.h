// A block's part in a launch's sends and receives. Each port works through its own in order, and
// the block serves whichever are ready, so that none waits for another.
#pragma once

#include <cstdint>

#include "sccl/engine/gpu/links.h"
#include "sccl/engine/gpu/move.h"
#include "sccl/engine/gpu/program.h"

namespace sccl::gpu {

template <class Thread>
class Transfers {
 public:
  SCCL_DEVICE Transfers(const Thread& thread, const Program& program, Workspace& space,
                        const Links<Thread>& links)
      : thread_(thread),
        program_(program),
        space_(space),
        links_(links),
        block_(thread.block() - program.task_blocks) {}

  SCCL_DEVICE void Run() const {
    links_.ForOwnPorts([&](int peer, bool sends) { Seek(peer, sends, 0); });
    typename Links<Thread>::Vigil vigil;
    for (uint32_t laps = 0;;) {
      bool failed = false;
      bool opened = false;
      const Transfer* waiting = nullptr;
      links_.ForOwnPorts([&](int peer, bool sends) {
        if (space_.transfers[sends][peer] == program_.transfer_count) return;
        waiting = &Current(peer, sends);
        opened |= TryOpen(peer, sends, failed);
      });
      if (!thread_.SyncAny(waiting != nullptr)) return;
      if (!thread_.SyncAny(opened)) {
        failed = waiting != nullptr && !links_.Linger(vigil, waiting->peer, CallOf(*waiting));
        if (thread_.SyncAny(failed)) return;
        continue;
      }
      vigil = {};
      if (thread_.thread() == 0 && laps++ % 16 == 0) {
        thread_.Store(&links_.activity().progress, thread_.Now());
      }
      if (thread_.SyncAny(failed) || !MoveOpen()) return;
    }
  }

 private:
  struct Ends {
    SCCL_DEVICE const std::byte* Source(int /*rank*/) const { return from; }
    SCCL_DEVICE std::byte* Destination(int /*rank*/) const { return to; }

    const std::byte* from;
    std::byte* to;
  };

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

  SCCL_DEVICE const Transfer& Current(int peer, bool sends) const {
    return program_.transfers[space_.transfers[sends][peer]];
  }

  SCCL_DEVICE uint64_t Offset(int peer, bool sends) const {
    return space_.chunks[sends][peer] * program_.layout.slot_bytes;
  }

  // Goes to this block's first chunk in the port's next transfer. An empty one has chunk 0.
  SCCL_DEVICE void Seek(int peer, bool sends, int index) const {
    space_.chunks[sends][peer] = block_;
    for (; index < program_.transfer_count; ++index) {
      const Transfer& transfer = program_.transfers[index];
      if (transfer.peer == peer && transfer.sends == sends &&
          (block_ == 0 || Offset(peer, sends) < transfer.count * transfer.size)) {
        break;
      }
    }
    space_.transfers[sends][peer] = index;
  }

  SCCL_DEVICE bool TryOpen(int peer, bool sends, bool& failed) const {
    const Transfer& transfer = Current(peer, sends);
    const uint64_t left = transfer.count * transfer.size - Offset(peer, sends);
    const uint32_t most = program_.layout.slot_bytes;
    const uint32_t bytes = left < most ? static_cast<uint32_t>(left) : most;
    return sends ? links_.TrySend(peer, bytes, {MessageOf(transfer), 0, nullptr})
                 : links_.TryReceive(peer, bytes, MessageOf(transfer), failed);
  }

  SCCL_DEVICE bool MoveOpen() const {
    uint32_t open = 0;
    const bool moved = links_.Exchange(Signature{}, [&] {
      for (uint32_t i = 0; i < 2 * program_.layout.ranks; ++i) {
        const int peer = static_cast<int>(i / 2);
        const bool sends = i % 2 != 0;
        const Port& port = links_.PortOf(peer, sends);
        if (!port.open) continue;
        open |= 1U << i;
        std::byte* const own = Current(peer, sends).data + Offset(peer, sends);
        Copy(Chunk<Ends>{sends ? Ends{own, port.data} : Ends{port.data, own}, 0, 1, 1, port.bytes,
                         static_cast<uint32_t>(thread_.thread()),
                         static_cast<uint32_t>(thread_.threads())},
             port.bytes);
      }
    });
    links_.ForOwnPorts([&](int peer, bool sends) {
      if ((open >> (2 * peer + (sends ? 1 : 0)) & 1) == 0) return;
      const Transfer& transfer = Current(peer, sends);
      space_.chunks[sends][peer] += program_.layout.transfer_blocks;
      if (Offset(peer, sends) >= transfer.count * transfer.size) {
        Seek(peer, sends, space_.transfers[sends][peer] + 1);
      }
    });
    return moved;
  }

  const Thread& thread_;
  const Program& program_;
  Workspace& space_;
  const Links<Thread>& links_;
  int block_;
};

}  // namespace sccl::gpu
