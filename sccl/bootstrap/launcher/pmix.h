#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "sccl/bootstrap/launcher/noticeboard.h"

namespace sccl {

// A noticeboard in the launcher's PMIx server. PMIx counts its users, so the program's MPI may
// start and end before or after. SCCL's use lasts from the first Share until the process exits.
absl::StatusOr<std::unique_ptr<Noticeboard>> OpenPmix();

}  // namespace sccl
