// What the host and the kernel share: plain structs, with no vendor header.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sccl/core/signature.h"
#include "sccl/core/types.h"

namespace sccl::gpu {

inline constexpr int kMaxRanks = 16;
inline constexpr int kMaxBlocks = 16;
inline constexpr int kThreadsPerBlock = 512;
// Messages in flight per block and peer. Two rounds can share a link.
inline constexpr int kSlots = 2;
inline constexpr int kHistory = 64;
inline constexpr int kRecordWords = 8;

// What one block of a peer writes into this rank's memory, so that every poll is local.
struct alignas(128) Mailbox {
  uint64_t arrived;   // Messages that the peer has sent.
  uint64_t consumed;  // Of this rank's messages to the peer.
  Signature signatures[kSlots];
};

// The start of a rank's device memory. The slots follow it, by block, then peer, then slot.
struct Inbox {
  Mailbox mailboxes[kMaxBlocks][kMaxRanks];

  // Written by this rank alone. Counting here, and not on the host, keeps a relaunch right.
  uint64_t sent[kMaxBlocks][kMaxRanks];
  uint64_t received[kMaxBlocks][kMaxRanks];
  uint64_t calls_finished;
  uint64_t blocks_finished;
  uint64_t failures;
};

// Pinned memory, through which the host watches and stops a running kernel.
struct Window {
  uint64_t stop;  // The only word that the host writes.
  uint64_t head;
  uint64_t tail;
  uint64_t progress;  // Changes now and then during a long call.
  uint64_t waiting_for;
  uint64_t history[kHistory][kRecordWords];

  uint64_t mismatch_from;  // 1 + the peer whose signature differed. Written last.
  Signature expected;
  Signature received;
};

// A schedule bound to addresses: the kernel's parameter.
struct Program {
  struct Port {
    uint64_t offset;  // In bytes, into the input or the output.
    int32_t peer;     // -1 for a local range.
  };

  // Its ports are its sources, then its destinations. Block b runs chunks b, b + blocks, ...
  struct Step {
    uint64_t bytes;
    uint32_t chunk_bytes;
    uint8_t first_port;
    uint8_t source_count;
    uint8_t destination_count;
    bool reduces;
  };

  Signature signature;
  uint64_t record[kRecordWords];
  const std::byte* input;
  std::byte* output;
  Window* window;
  Inbox* inboxes[kMaxRanks];
  int32_t rank;
  int32_t ranks;
  uint32_t blocks;  // The same on all ranks; a short call launches fewer.
  uint32_t slot_bytes;
  uint64_t chunks;  // Of the longest step.
  uint32_t step_count;
  Step steps[2 * kMaxRanks];
  Port ports[6 * kMaxRanks];
};

static_assert(sizeof(Program) <= 4096, "Both vendors limit a kernel's parameters to 4 KiB.");

constexpr bool KernelReduces(DataType type, ReduceOp op) {
  return op <= ReduceOp::kMin && (InfoOf(type).kind == TypeKind::kFloat
                                      ? SizeOf(type) > 1
                                      : type == DataType::kInt32 || type == DataType::kInt64);
}

// The kernel that runs a Program, as device::Launch wants it. Set before main by the one backend
// that is linked in.
inline const void* installed_kernel = nullptr;

}  // namespace sccl::gpu
