// Aborts TCP connections from outside the processes that own them.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/status/statusor.h"

namespace sccl::test {

// Fails if the kernel was built without the means.
absl::Status CheckResetsWork();

// Aborts the established connections between the calling thread's network namespace and others: all
// of them, or one picked by `seed`. Returns how many.
absl::StatusOr<int> ResetConnections(std::optional<uint64_t> seed);

}  // namespace sccl::test
