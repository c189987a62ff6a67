#pragma once

#include <memory>
#include <optional>

#include "absl/status/statusor.h"
#include "sccl/bootstrap/unique_id.h"
#include "sccl/comm/communicator.h"

namespace sccl {

// The communicator of `size` ranks in which the parent's keep their numbers. The others join it
// from nothing, with the id that at least one of the parent's ranks gives here. `child` is as for
// Split.
absl::StatusOr<std::shared_ptr<Communicator>> Grow(const Communicator& parent, int size,
                                                   std::optional<UniqueId> id, Blueprint child);

}  // namespace sccl
