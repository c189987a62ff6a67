// What a dump holds. "Files" in docs/probe.md gives the same as JSON.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sccl/core/operation.h"
#include "sccl/core/types.h"

namespace sccl::probe {

inline constexpr std::string_view kDumpFormat = "sccl-probe";
inline constexpr int kDumpVersion = 1;

// As in call names, in the order of Operation.
inline constexpr auto kOperationNames = std::to_array<std::string_view>(
    {"all_reduce", "reduce", "broadcast", "all_gather", "all_gather_v", "reduce_scatter",
     "reduce_scatter_v", "scatter", "gather", "all_to_all", "all_to_all_v", "all_to_all_vc",
     "barrier", "send", "recv"});
static_assert(kOperationNames.size() == kOperations.size());

// One buffer: its blocks in rank order, without the gaps between them.
struct TensorRecord {
  DataType type = DataType::kUint8;
  uint64_t count = 0;
  // Over the finite elements. Empty if there is none, or if `summary_mode` leaves the figure out.
  std::optional<double> max = {};
  std::optional<double> min = {};
  std::optional<double> mean = {};
  std::optional<double> norm = {};
  uint64_t nans = 0;
  uint64_t positive_infinities = 0;
  uint64_t negative_infinities = 0;
  std::optional<uint64_t> first_bad = {};  // The first element that is not finite.
  std::string md5 = {};
  std::string data_name = {};  // A file in dump_tensor_data, if the elements were saved.
};

// What a checking task has to say about a call.
struct FindingRecord {
  std::string task;
  std::string kind;
  bool is_error = true;         // Otherwise a warning.
  std::vector<int> ranks = {};  // The world ranks at fault, if any is.
  std::optional<uint64_t> index = {};
  std::string message = {};
};

enum class EntryKind : uint8_t { kCall, kRegion, kTask };
inline constexpr auto kEntryKindNames = std::to_array<std::string_view>({"call", "region", "task"});

// One member of a dump's "data".
struct Entry {
  std::string name;
  EntryKind kind = EntryKind::kCall;
  uint64_t order = 0;  // Rises as a rank makes its calls, on whichever communicator.
  std::string parent;  // The region around it, or the call of a task.

  // A region has none of these.
  std::string communicator;
  uint64_t communicator_id = 0;  // The same on all its ranks, but not from run to run.
  int rank = 0;                  // In the communicator, as are `root` and the places of the counts.
  int ranks = 0;
  Operation operation = Operation::kBarrier;
  uint64_t count = 0;  // The call's own argument; 0 in a V form.
  std::optional<ReduceOp> op;
  std::optional<int> root;  // The peer, in a send or receive.
  std::optional<int> tag;   // Of a send or receive.
  std::vector<uint64_t> send_counts;
  std::vector<uint64_t> recv_counts;
  std::optional<uint64_t> factor;  // The bits of this rank's, in a pre-multiplied sum.
  std::string label;
  std::string algorithm;
  std::string engine;
  std::string deterministic;
  std::string error;  // Why the call failed, if it did. It then has no outputs.

  std::vector<TensorRecord> inputs;
  std::vector<TensorRecord> outputs;
  std::vector<FindingRecord> findings;
};

}  // namespace sccl::probe
