// Finds the provider, and the NICs, that suit a rank.
#pragma once

#include <vector>

#include "absl/status/statusor.h"
#include "sccl/transport/fabric/fabric.h"
#include "sccl/transport/fabric/library.h"

namespace sccl::fabric {

// From 1 to kMostRails NICs of one provider, nearest first.
absl::StatusOr<std::vector<Info>> FindNics(const Library& library, const Fabric::Options& options);

// The NIC's own figure, or a typical one if it gives none.
double BytesPerSecond(const fi_info& nic);

}  // namespace sccl::fabric
