#pragma once

#include <cstddef>
#include <memory>

#include "sccl/comm/plan_cache.h"
#include "sccl/core/call.h"

namespace sccl {

class Communicator;

// A valid call that will run later, with all that it points to but the caller's buffers.
struct Request {
  Communicator* communicator = nullptr;
  Call call;
  std::shared_ptr<const CallExtras> extras;
  std::shared_ptr<const Prepared> prepared;  // Null for a send or receive.
  std::byte* scratch = nullptr;              // The caller's, if it supplied any.
  void* stream = nullptr;                    // A HostStream, or a GPU's stream.
};

}  // namespace sccl
