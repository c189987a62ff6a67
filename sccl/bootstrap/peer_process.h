#pragma once

#include <poll.h>

#include "absl/time/time.h"
#include "sccl/os/fd.h"
#include "sccl/os/remote_memory.h"

namespace sccl {

// Another process on this host. All communicators that include it share one of these, so
// descriptors grow with the processes in a job and not with its communicators.
struct PeerProcess {
  // Whether the process has ended, or does so within `limit`.
  bool AwaitEnd(absl::Duration limit) const {
    pollfd watched{lifeline.get(), 0, 0};
    return poll(&watched, 1, static_cast<int>(absl::ToInt64Milliseconds(limit))) > 0;
  }

  RemoteProcess memory;
  Fd lifeline;
  Fd arena;
};

}  // namespace sccl
