#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "sccl/bootstrap/launcher/noticeboard.h"

namespace sccl {

// A noticeboard in the launcher's PMIx server. SCCL uses PMIx from the first Share until the
// process exits. PMIx counts its users, so the program's MPI may start and end at any time; but
// Open MPI 5.0.11 fails to start once PMIx has, so a Share before MPI_Init gives a warning.
absl::StatusOr<std::unique_ptr<Noticeboard>> OpenPmix();

}  // namespace sccl
