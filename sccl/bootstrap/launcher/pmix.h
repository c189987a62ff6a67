#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "sccl/bootstrap/launcher/noticeboard.h"

namespace sccl {

// A noticeboard in the launcher's PMIx server. The program's MPI may start and end before or after
// a Share, provided that it is loaded by then. The process leaves the server when it exits.
absl::StatusOr<std::unique_ptr<Noticeboard>> OpenPmix();

}  // namespace sccl
