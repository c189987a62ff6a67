#include "sccl/bootstrap/launcher/noticeboard.h"

#include "sccl/bootstrap/launcher/pmi.h"
#include "sccl/bootstrap/launcher/pmix.h"
#include "sccl/bootstrap/launcher/program_mpi.h"
#include "sccl/bootstrap/launcher/torch_store.h"
#include "sccl/bootstrap/launcher/variable.h"

namespace sccl {
namespace {

// Slurm names a meeting host, so ranks can do without a service that they cannot use.
std::unique_ptr<Noticeboard> OpenSlurms(const Job& job) {
  if (IsSet("PMIX_NAMESPACE")) return OpenPmix().value_or(nullptr);
  // Its PMI server lets a rank introduce itself only once.
  return FindProgramMpi() == ProgramMpi::kAbsent ? OpenPmi(job).value_or(nullptr) : nullptr;
}

}  // namespace

absl::StatusOr<std::unique_ptr<Noticeboard>> OpenNoticeboard(const Job& job) {
  // Unless the agent holds the store, there is one only if rank 0's program starts it.
  if (job.launcher == kTorchrunLauncher && Variable("TORCHELASTIC_USE_AGENT_STORE") == "True") {
    return OpenTorchStore(job);
  }
  if (job.launcher == kOpenMpiLauncher) return OpenPmix();
  if (job.launcher == kHydraLauncher) return OpenPmi(job);
  if (job.launcher == kSlurmLauncher) return OpenSlurms(job);
  return nullptr;
}

}  // namespace sccl
