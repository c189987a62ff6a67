// The kernel's parameter: a batch of calls, each a schedule bound to addresses. Plain structs, with
// no vendor header. A graph replays it unchanged, so it holds nothing that counts.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sccl/core/signature.h"
#include "sccl/core/types.h"
#include "sccl/engine/gpu/layout.h"

namespace sccl::gpu {

// A set of ranks, one bit each.
using Ranks = uint16_t;
static_assert(kMaxRanks <= 8 * sizeof(Ranks));

constexpr Ranks Only(int rank) { return static_cast<Ranks>(1U << rank); }

// Reduces its sources in rank order, or copies the only one. This rank's own bit stands for its
// input among the sources, and for its output among the destinations.
struct Action {
  uint64_t count;
  const std::byte* input;
  std::byte* output;
  Ranks sources;
  Ranks destinations;
  uint8_t chunk_shift;  // A chunk has 2^this elements. Block b takes chunks b, b + blocks, ...
  uint8_t round;
  bool reduces;
  bool lends;  // Its peers may read the input where it is.
};

// How elements are reduced.
struct Formula {
  DataType type;
  DataType output_type;
  ReduceOp op;
  uint8_t size;
  uint8_t output_size;
  TypeKind kind;
  TypeKind output_kind;
};

// A collective. In each of its rounds, a peer is the source of one action at most, and likewise the
// destination.
struct Task {
  Signature signature;
  uint64_t labels[kRecordWords - 3];  // The rest of its record.
  uint64_t chunks;                    // Of its longest action.
  uint64_t factor;
  const std::byte* factor_address;
  uint64_t* arrivals;  // If not null, the task starts once this has reached `arrivals_needed`.
  uint32_t arrivals_needed;
  Formula formula;
  uint8_t first_action;
  uint8_t action_count;
  bool uneven;   // Messages are signed with their action's count.
  bool depends;  // It shares memory with an earlier task, so all blocks must be past those.
  // For a call that takes several tasks, between which copy engines move the data.
  bool only_signals;
  bool starts_call;
  bool ends_call;
};

// A send or a receive.
struct Transfer {
  uint64_t count;
  std::byte* data;
  uint32_t tag;
  DataType type;
  uint8_t size;
  uint8_t peer;
  bool sends;
};

struct Program {
  static constexpr int kMaxTasks = 8;
  static constexpr int kMaxActions = 40;
  static constexpr int kMaxTransfers = 56;

  Layout layout;
  Home* home;
  Window* window;
  std::byte* inboxes[kMaxRanks];
  uint64_t patience;  // The longest wait, in ticks of the GPU's clock.
  int32_t rank;
  int32_t task_blocks;  // The grid's first blocks run the tasks, and the others the transfers.
  int32_t task_count;
  int32_t action_count;
  int32_t transfer_count;
  Task tasks[kMaxTasks];
  Action actions[kMaxActions];
  Transfer transfers[kMaxTransfers];
};

// Both vendors limit a kernel's parameters to 4 KiB, and AMD adds 256 bytes of its own.
static_assert(sizeof(Program) <= 4096 - 256);
static_assert(Program::kMaxActions >= 2 * kMaxRanks && Program::kMaxTasks <= kMaxCountedTasks);

// The parameter of a one-thread kernel that waits for `*word` to be 0, and then stores `value` in
// it. Once `*closed` is set, it does neither.
struct Gate {
  uint64_t* word;
  const uint64_t* closed;
  uint64_t value;
};

// The parameter of a one-thread kernel that posts the debtors in the window, or else makes all
// later kernels of this rank end at once.
struct Audit {
  Layout layout;
  Home* home;
  Window* window;
  std::byte* inbox;
  bool closes;
};

// As device::Launch wants them. Set before main by the one backend that is linked in.
struct Kernels {
  const void* program = nullptr;
  const void* gate = nullptr;
  const void* audit = nullptr;
};
inline Kernels installed_kernels;

}  // namespace sccl::gpu
