#include "cli/perf/process.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "cli/flags.h"
#include "cli/perf/rank.h"
#include "cli/perf/sweep.h"
#include "sccl/core/status.h"

namespace sccl::perf {
namespace {

size_t MemoryBytes() {
  size_t bytes = static_cast<size_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGESIZE);
  if (size_t limit; std::ifstream("/sys/fs/cgroup/memory.max") >> limit) {
    bytes = std::min(bytes, limit);
  }
  return bytes;
}

absl::Status CheckMemory(const Options& options) {
  // A host rank has two buffers, and a GPU rank one for staging.
  const size_t buffers = (options.devices.empty() ? 2 : 1) * options.ranks();
  const size_t usable = MemoryBytes() / 10 * 8;
  if (BufferBytes(options) <= usable / buffers) return absl::OkStatus();
  return cli::BadValue("--maxbytes (-e)", absl::StrCat(options.max_bytes),
                       absl::StrCat("a size whose ", buffers, " buffers fit in ", usable >> 20,
                                    " MiB, which is 80% of this machine's memory"));
}

absl::Status CheckDevices(const Options& options) {
  if (options.devices.empty()) return absl::OkStatus();
  const int last = std::ranges::max(options.devices);
  const absl::StatusOr<device::Runtime*> runtime = device::GetRuntime();
  const absl::StatusOr<int> count = runtime.ok() ? (*runtime)->DeviceCount() : runtime.status();
  if (count.ok() && last < *count) return absl::OkStatus();
  return cli::BadValue("--device", absl::StrCat(last),
                       count.ok() ? absl::StrCat("host, or a GPU's number below ", *count)
                                  : absl::StrCat("host, because ", count.status().message()));
}

absl::Status CheckOutputFile(const Options& options) {
  if (options.json_path.empty() || std::ofstream(options.json_path, std::ios::app)) {
    return absl::OkStatus();
  }
  return cli::BadValue("--output_file (-J)", options.json_path,
                       absl::StrCat("a file that can be written (", std::strerror(errno), ")"));
}

// Creates this process's ranks of a new communicator, whose id travels over `world`.
absl::StatusOr<std::vector<scclComm_t>> CreateRanks(const Options& options, scclComm_t world,
                                                    int first_rank, bool on_host) {
  scclUniqueId id = {};
  if (first_rank == 0) SCCL_RETURN_IF_ERROR(ToStatus(scclGetUniqueId(&id), nullptr));
  SCCL_RETURN_IF_ERROR(ToStatus(scclBcast(&id, sizeof(id), scclUint8, 0, world, nullptr), world));
  std::vector<scclComm_t> comms(options.threads);
  SCCL_RETURN_IF_ERROR(ToStatus(scclGroupStart(), nullptr));
  absl::Status status;
  for (int thread = 0; thread < options.threads && status.ok(); ++thread) {
    const int rank = first_rank + thread;
    const int device = on_host ? SCCL_HOST : DeviceOf(options, rank);
    status = ToStatus(scclCommInitRank(&comms[thread], options.ranks(), id, rank, device), nullptr);
  }
  status.Update(ToStatus(scclGroupEnd(), nullptr));
  SCCL_RETURN_IF_ERROR(status);
  return comms;
}

absl::Status RunRank(const Options& options, Rank& rank, scclComm_t comm, scclComm_t host_comm) {
  SCCL_RETURN_IF_ERROR(rank.Adopt(comm, host_comm));
  SCCL_ASSIGN_OR_RETURN(const uint64_t wrong, RunSweep(options, rank));
  SCCL_RETURN_IF_ERROR(rank.Leave());
  return wrong == 0 ? absl::OkStatus()
                    : absl::DataLossError(absl::StrCat(wrong, " wrong elements"));
}

// Returns the first failure; any later one is its echo.
absl::Status RunThreads(const Options& options, int first_rank,
                        const std::vector<scclComm_t>& comms,
                        const std::vector<scclComm_t>& host_comms) {
  std::mutex mutex;
  absl::Status first_failure;
  const auto run = [&](int thread) {
    Rank rank(options, first_rank + thread);
    const absl::Status status = RunRank(options, rank, comms[thread], host_comms[thread]);
    const std::lock_guard lock(mutex);
    first_failure.Update(status);
  };
  std::vector<std::thread> threads;
  for (int thread = 1; thread < options.threads; ++thread) threads.emplace_back(run, thread);
  run(0);
  for (std::thread& thread : threads) thread.join();
  return first_failure;
}

}  // namespace

absl::Status CheckResources(const Options& options) {
  SCCL_RETURN_IF_ERROR(CheckMemory(options));
  SCCL_RETURN_IF_ERROR(CheckDevices(options));
  return CheckOutputFile(options);
}

absl::Status RunProcess(const Options& options) {
  scclComm_t world;
  int process;
  SCCL_RETURN_IF_ERROR(ToStatus(scclCommInitFromEnv(&world, SCCL_HOST), nullptr));
  SCCL_RETURN_IF_ERROR(ToStatus(scclCommUserRank(world, &process), world));
  const int first_rank = process * options.threads;
  std::vector<scclComm_t> host_comms(options.threads);
  if (options.threads == 1 && options.devices.empty()) {
    return RunThreads(options, first_rank, {world}, host_comms);
  }

  absl::Cleanup abort_world = [world] { scclCommAbort(world); };
  SCCL_ASSIGN_OR_RETURN(const std::vector<scclComm_t> comms,
                        CreateRanks(options, world, first_rank, /*on_host=*/false));
  if (!options.devices.empty()) {
    SCCL_ASSIGN_OR_RETURN(host_comms, CreateRanks(options, world, first_rank, /*on_host=*/true));
  }
  std::move(abort_world).Cancel();
  SCCL_RETURN_IF_ERROR(ToStatus(scclCommDestroy(world), nullptr));
  return RunThreads(options, first_rank, comms, host_comms);
}

}  // namespace sccl::perf
