#include "cli/launch/spawn.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "sccl/bootstrap/launcher/launcher.h"
#include "sccl/core/status.h"

namespace sccl::cli {
namespace {

// Returns only if the program cannot be started, with errno set.
void BecomeRank(std::vector<std::string>& command, int rank, const CpuSet& cpus) {
  setenv(kRankVariable, absl::StrCat(rank).c_str(), 1);
  if (!cpus.empty()) BindTo(cpus).IgnoreError();  // An unbound rank is only slower.
  if (rank != 0) {
    close(STDIN_FILENO);
    if (open("/dev/null", O_RDONLY) < 0) return;
  }
  std::vector<char*> argv(command.size() + 1);
  std::ranges::transform(command, argv.begin(), [](std::string& word) { return word.data(); });
  execvp(argv[0], argv.data());
}

}  // namespace

std::vector<CpuSet> ShareCores(std::span<const CpuSet> cores, int ranks) {
  const size_t each = cores.size() / ranks;
  std::vector<CpuSet> shares(ranks);
  for (size_t rank = 0; rank < shares.size(); ++rank) {
    for (const CpuSet& core : cores.subspan(rank * each, each)) {
      shares[rank].insert(shares[rank].end(), core.begin(), core.end());
    }
    std::ranges::sort(shares[rank]);
  }
  return shares;
}

absl::StatusOr<pid_t> SpawnRank(std::vector<std::string> command, int rank, const CpuSet& cpus,
                                const sigset_t& signal_mask) {
  const std::string what = absl::StrCat("cannot start '", command[0], "'");
  int report[2];  // Carries errno, or closes when the program starts.
  if (pipe2(report, O_CLOEXEC) != 0) return SystemError(what);
  const absl::Cleanup close_report = [&] { close(report[0]); };

  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (getppid() != parent) _exit(1);
    sigprocmask(SIG_SETMASK, &signal_mask, nullptr);
    BecomeRank(command, rank, cpus);
    const int error = errno;
    _exit(write(report[1], &error, sizeof(error)) < 0 ? 127 : 1);
  }
  int error = errno;
  close(report[1]);
  if (child < 0) return SystemError(what, error);
  if (read(report[0], &error, sizeof(error)) != sizeof(error)) return child;
  const absl::Status status = SystemError(what, error);
  return error == ENOENT ? absl::NotFoundError(status.message()) : status;
}

}  // namespace sccl::cli
