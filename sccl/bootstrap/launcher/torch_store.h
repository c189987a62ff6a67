#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "sccl/bootstrap/launcher/noticeboard.h"

namespace sccl {

// A noticeboard in the store that torchrun's agent serves at MASTER_ADDR:MASTER_PORT.
absl::StatusOr<std::unique_ptr<Noticeboard>> OpenTorchStore(const Job& job);

}  // namespace sccl
