// One small piece of an operation, such as a send to one peer.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "sccl/dfx/rank_state.h"

namespace sccl {

// These four are numbered as in sccl.h.
enum class TaskStream : uint8_t { kCollective, kPairwise };
enum class TaskKind : uint8_t { kCopy, kReduce, kSend, kReceive, kSignal, kWait, kKernel };
enum class TaskLink : uint8_t { kLocal, kSharedMemory, kPeerMemory, kTcp, kRdma };
enum class TaskState : uint8_t { kDone, kOpen, kWaiting };

inline constexpr auto kTaskStreamNames =
    std::to_array<std::string_view>({"collective", "pairwise"});
inline constexpr auto kTaskKindNames = std::to_array<std::string_view>(
    {"copy", "reduce", "send", "receive", "signal", "wait", "kernel"});
inline constexpr auto kTaskLinkNames =
    std::to_array<std::string_view>({"local", "shm", "peer", "tcp", "rdma"});
inline constexpr auto kTaskStateNames =
    std::to_array<std::string_view>({"done", "open", "waiting"});

inline constexpr int kNoPeer = -1;

struct Task {
  // One line with all that is known.
  std::string Describe() const;
  // Such as "S(3)" for a send to rank 3, or "R(/)" for a local reduction.
  std::string Abbreviate() const;

  int rank = 0;
  TaskStream stream = TaskStream::kCollective;
  uint64_t id = 0;  // Its position in the stream, from 0.
  TaskKind kind = TaskKind::kCopy;
  TaskLink link = TaskLink::kLocal;
  TaskState state = TaskState::kDone;
  int peer = kNoPeer;
  uint64_t source = 0;  // An address; 0 for a link or for scratch memory.
  uint64_t destination = 0;
  uint64_t bytes = 0;
  uint32_t round = 0;
  uint32_t repeats = 1;  // Once for each segment of a long call.

  // Its operation. The number is 0 for a send or receive that is one by itself.
  uint64_t call_number = 0;
  CallRecord call = {};
  std::string algorithm = {};
  CallTimes times = {};
};

}  // namespace sccl
