// Reads another process's memory with one kernel copy.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"

namespace sccl {

// A process id alone may be stale or belong to another namespace, so each read also fetches a
// random word that only the right process holds.
struct RemoteProcess {
  int pid = 0;
  uint64_t token_address = 0;
  uint64_t token = 0;
};

// How peers can read this process.
RemoteProcess ThisProcess();

// Copies `bytes` (under 2 GiB, and possibly 0) at `address` in `process` to `to`.
absl::Status ReadRemote(const RemoteProcess& process, uint64_t address, std::byte* to,
                        size_t bytes);

// Lets the descendants of `ancestor` read this process where Yama would forbid it.
void AllowReadsFromDescendantsOf(int ancestor);

}  // namespace sccl
