// Joins what all ranks recorded of each call, reading their files side by side.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "cli/compare/dump.h"
#include "sccl/probe/record.h"

namespace sccl::compare {

// One rank's part in a call.
struct Member {
  int world_rank = 0;
  probe::Entry entry;
  const DumpFile* file = nullptr;            // Null if only the reference has the entry.
  const DumpFile* reference_file = nullptr;  // Null if the reference lacks this step and rank.
  std::optional<probe::Entry> reference = {};
};

struct Call {
  const probe::Entry& first() const { return members.front().entry; }
  // Whether it is one collective call on all its members, not a send, a receive, a region or a
  // task.
  bool is_collective() const {
    return first().kind == probe::EntryKind::kCall && !InfoOf(first().operation).pairwise;
  }
  bool reduces() const { return is_collective() && InfoOf(first().operation).reduces; }
  // Whether members[i] is rank i of the communicator, for all its ranks.
  bool is_whole() const;

  int64_t step = 0;
  std::vector<Member> members;  // In the communicator's order. Never empty.
};

// Visits every call of `dump`, step by step, and within a step in roughly the order of the files.
// A call is in memory only until its last rank has been read. `reference` may be null. `progress`
// gets the share of the bytes that has been read.
absl::Status ReadCalls(const Dump& dump, const Dump* reference,
                       absl::FunctionRef<void(Call&)> visit,
                       absl::FunctionRef<void(double)> progress);

}  // namespace sccl::compare
