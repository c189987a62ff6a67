#pragma once

#include <functional>
#include <span>

#include "absl/status/status.h"
#include "sccl/comm/request.h"

namespace sccl {

// Starts `requests` as one group; the caller must be the thread that is using their communicators.
// GPU requests are queued first. Host requests progress together: on this thread if any has
// no stream, and otherwise on a stream's. All their streams wait for one another.
//
// If there is a `gate`, the host requests wait for it to return first.
absl::Status Submit(std::span<Request> requests, const std::function<void()>& gate = nullptr);

}  // namespace sccl
