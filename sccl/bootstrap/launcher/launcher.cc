#include "sccl/bootstrap/launcher/launcher.h"

#include <sys/socket.h>

#include <climits>
#include <cstdlib>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace sccl {
namespace {

// Empty if unset.
std::string_view Text(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : absl::StripAsciiWhitespace(value);
}

bool IsSet(const char* name) { return !Text(name).empty(); }

// Fills a Job from variables. It keeps the first error, so that each launcher reads as a list.
class JobReader {
 public:
  JobReader(std::string_view launcher, const char* rank_variable, const char* size_variable) {
    job_.launcher = launcher;
    job_.size = Number(size_variable, 1, INT_MAX);
    job_.rank = Number(rank_variable, 0, job_.size - 1);
  }

  Job& job() { return job_; }

  void Refuse(const char* name, std::string_view expected) {
    const std::string found =
        IsSet(name) ? absl::StrCat("=\"", absl::CHexEscape(Text(name).substr(0, 80)), "\"")
                    : " is not set";
    status_.Update(absl::InvalidArgumentError(
        absl::StrFormat("%s%s (launcher: %s): expected %s", name, found, job_.launcher, expected)));
  }

  // Returns `min` after refusing a bad value.
  int Number(const char* name, int min, int max) { return Number(name, Text(name), min, max); }

  std::string_view Required(const char* name) {
    if (!IsSet(name)) Refuse(name, "a value that identifies the job");
    return Text(name);
  }

  // `name`, if set, starts with the number of ranks on one host, as in "4" or Slurm's "4(x2),3".
  void RequireOneHost(const char* name) {
    if (!IsSet(name)) return;
    const std::string_view text = Text(name);
    const int local_size = Number(name, text.substr(0, text.find_first_of("(,")), 1, job_.size);
    if (local_size == job_.size) return;
    status_.Update(absl::UnimplementedError(absl::StrFormat(
        "this %s job spans several hosts (%s puts %d of its %d ranks on one), but SCCL runs on "
        "one host only",
        job_.launcher, name, local_size, job_.size)));
  }

  absl::StatusOr<std::optional<Job>> Finish(std::string_view identity) {
    if (!status_.ok()) return status_;
    job_.identity = absl::StrCat(job_.launcher, " ", identity);
    return job_;
  }

 private:
  int Number(const char* name, std::string_view text, int min, int max) {
    if (int value; absl::SimpleAtoi(text, &value) && value >= min && value <= max) return value;
    Refuse(name, absl::StrFormat("a whole number from %d to %d", min, max));
    return min;
  }

  Job job_;
  absl::Status status_;
};

absl::StatusOr<std::optional<Job>> FromScclRun() {
  JobReader reader("sccl run", kRankVariable, kWorldSizeVariable);
  if (IsSet(kLauncherPidVariable)) {
    reader.job().launcher_pid = reader.Number(kLauncherPidVariable, 1, INT_MAX);
  }
  return reader.Finish(reader.Required(kJobIdVariable));
}

// The run id is "none" unless the user chose one, so the store's port is what tells jobs apart.
absl::StatusOr<std::optional<Job>> FromTorchrun() {
  JobReader reader("torchrun", "RANK", "WORLD_SIZE");
  reader.RequireOneHost("LOCAL_WORLD_SIZE");
  return reader.Finish(absl::StrCat(Text("TORCHELASTIC_RUN_ID"), " ",
                                    Text("TORCHELASTIC_RESTART_COUNT"), " ", Text("MASTER_ADDR"),
                                    ":", reader.Required("MASTER_PORT")));
}

// Before version 5 the namespace is a short hash, so the server's directory is added.
absl::StatusOr<std::optional<Job>> FromOpenMpi() {
  JobReader reader("Open MPI", "OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE");
  reader.RequireOneHost("OMPI_COMM_WORLD_LOCAL_SIZE");
  return reader.Finish(
      absl::StrCat(reader.Required("PMIX_NAMESPACE"), " ", Text("PMIX_SERVER_TMPDIR")));
}

// Nothing is read from PMI_FD or written to it: that conversation belongs to the program's MPI.
absl::StatusOr<std::optional<Job>> FromHydra() {
  if (!IsSet("PMI_RANK") && !IsSet("PMI_SIZE")) {
    // The local size is no substitute: it would silently split a job of several hosts.
    return absl::InvalidArgumentError(
        "PMI_ID is set but PMI_RANK and PMI_SIZE are not (launcher: Hydra): expected mpiexec "
        "without -pmi-port");
  }
  JobReader reader("Hydra", "PMI_RANK", "PMI_SIZE");
  reader.RequireOneHost("MPI_LOCALNRANKS");
  for (const char* name : {"I_MPI_HYDRA_UUID", "PMI_PORT"}) {
    if (IsSet(name)) return reader.Finish(Text(name));
  }
  // One proxy process per job and host makes the socket pairs of all its ranks.
  ucred proxy = {};
  socklen_t length = sizeof(proxy);
  const int fd = reader.Number("PMI_FD", 0, INT_MAX);
  if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &proxy, &length) != 0 || proxy.pid <= 0) {
    reader.Refuse("PMI_FD",
                  "an open socket to mpiexec; a wrapper or MPI_Finalize may have closed it");
  }
  return reader.Finish(absl::StrCat("proxy ", proxy.pid));
}

absl::StatusOr<std::optional<Job>> FromSlurm() {
  JobReader reader("Slurm", "SLURM_PROCID", "SLURM_STEP_NUM_TASKS");
  reader.RequireOneHost("SLURM_STEP_TASKS_PER_NODE");
  const std::string_view job_id = reader.Required("SLURM_JOB_ID");
  return reader.Finish(absl::StrCat(job_id, ".", reader.Required("SLURM_STEP_ID")));
}

}  // namespace

absl::StatusOr<std::optional<Job>> DetectJob() {
  if (IsSet(kRankVariable) || IsSet(kWorldSizeVariable)) return FromScclRun();
  // RANK is too common a name to count alone. Scripts that imitate torchrun set no run id.
  if (IsSet("TORCHELASTIC_RUN_ID") ||
      (IsSet("RANK") && IsSet("WORLD_SIZE") && IsSet("MASTER_PORT"))) {
    return FromTorchrun();
  }
  if (IsSet("OMPI_COMM_WORLD_RANK")) return FromOpenMpi();
  // A batch script has Slurm's rank and task count too, but no peers: only a step has those.
  const bool slurm_step = IsSet("SLURM_STEP_NUM_TASKS");
  // srun can offer PMI itself; it does not set Hydra's local size.
  if ((IsSet("PMI_RANK") || IsSet("PMI_ID")) && (!slurm_step || IsSet("MPI_LOCALNRANKS"))) {
    return FromHydra();
  }
  if (slurm_step) return FromSlurm();
  return std::nullopt;
}

}  // namespace sccl
