// The probe around calls that a GPU runs by itself. All of it is queued on the calls' stream, so it
// neither waits nor allocates, and can be captured. Figures are taken by a kernel. Elements, and
// the news that a call has ended, reach the host through the proxy's thread.
#pragma once

#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "sccl/comm/request.h"
#include "sccl/engine/gpu/engine.h"

namespace sccl {

// Has `launch` queue the `works` of one communicator's `requests`: in one go if none is observed,
// and otherwise one collective at a time, with the sends and receives beside the last.
absl::Status QueueProbed(std::span<Request* const> requests, std::span<const gpu::Work> works,
                         std::span<const gpu::Target> targets,
                         absl::FunctionRef<absl::Status(std::span<const gpu::Work>)> launch);

}  // namespace sccl
