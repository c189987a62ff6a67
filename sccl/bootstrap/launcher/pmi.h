#pragma once

#include <memory>

#include "absl/status/statusor.h"
#include "sccl/bootstrap/launcher/noticeboard.h"

namespace sccl {

// A noticeboard on the socket PMI_FD, which Hydra and Slurm's pmi2 plugin give each rank. The
// program's MPI may use the socket before and after a Share, but not during one, and MPI_Finalize
// closes it. Unless MPI does, the process takes its leave of the launcher when it exits.
absl::StatusOr<std::unique_ptr<Noticeboard>> OpenPmi(const Job& job);

}  // namespace sccl
