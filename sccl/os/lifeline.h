// A lifeline is the read end of a pipe that only one process can write to. It reports POLLHUP once
// that process has ended, in any namespace and whatever children it forked.
#pragma once

#include "absl/status/statusor.h"

namespace sccl {

// This process's lifeline, to hand to peers. It stays open; the caller must not close it.
absl::StatusOr<int> OwnLifeline();

}  // namespace sccl
