// The operations, each described by who sends, who receives and how its buffers are split.
// Validation and the algorithms work from this table instead of having a case per operation.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace sccl {

// Numbered as in sccl.h.
enum class Operation : uint8_t {
  kAllReduce,
  kReduce,
  kBroadcast,
  kAllGather,
  kAllGatherV,
  kReduceScatter,
  kReduceScatterV,
  kScatter,
  kGather,
  kAlltoAll,
  kAlltoAllV,
  kAlltoAllVC,
  kBarrier,
  kSend,
  kRecv,
};

struct OperationInfo {
  std::string_view name;
  bool reduces = false;
  bool from_root = false;     // Only the root has an input.
  bool to_root = false;       // Only the root has an output.
  bool split_input = false;   // The input holds one block for each rank.
  bool split_output = false;  // The output holds one block from each rank.
  bool uneven = false;        // Blocks have counts and places of their own.
  bool pairwise = false;      // Involves two ranks, not the whole communicator.

  constexpr bool rooted() const { return from_root || to_root; }
};

inline constexpr auto kOperations = std::to_array<OperationInfo>({
    {.name = "AllReduce", .reduces = true},
    {.name = "Reduce", .reduces = true, .to_root = true},
    {.name = "Broadcast", .from_root = true},
    {.name = "AllGather", .split_output = true},
    {.name = "AllGatherV", .split_output = true, .uneven = true},
    {.name = "ReduceScatter", .reduces = true, .split_input = true},
    {.name = "ReduceScatterV", .reduces = true, .split_input = true, .uneven = true},
    {.name = "Scatter", .from_root = true, .split_input = true},
    {.name = "Gather", .to_root = true, .split_output = true},
    {.name = "AlltoAll", .split_input = true, .split_output = true},
    {.name = "AlltoAllV", .split_input = true, .split_output = true, .uneven = true},
    {.name = "AlltoAllVC", .split_input = true, .split_output = true, .uneven = true},
    {.name = "Barrier"},
    {.name = "Send", .pairwise = true},
    {.name = "Recv", .pairwise = true},
});

constexpr const OperationInfo& InfoOf(Operation operation) {
  return kOperations[static_cast<size_t>(operation)];
}

}  // namespace sccl
