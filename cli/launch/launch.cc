#include "cli/launch/launch.h"

#include <sys/prctl.h>
#include <sys/random.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "cli/launch/children.h"
#include "cli/launch/supervisor.h"
#include "cli/launch/verdict.h"
#include "sccl/bootstrap/launcher/launcher.h"
#include "sccl/core/status.h"

namespace sccl::cli {
namespace {

absl::Status ExportJob(int ranks) {
  char id[16];
  if (getrandom(id, sizeof(id), 0) != sizeof(id)) return SystemError("cannot make a job id");
  setenv(kJobIdVariable, absl::BytesToHexString({id, sizeof(id)}).c_str(), 1);
  setenv(kWorldSizeVariable, absl::StrCat(ranks).c_str(), 1);
  setenv(kLauncherPidVariable, absl::StrCat(getpid()).c_str(), 1);
  return absl::OkStatus();
}

// A signal that the caller ignores, as under nohup, stays ignored.
Signals BlockSignals() {
  Signals signals;
  sigemptyset(&signals.watched);
  for (const int number : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2}) {
    struct sigaction action;
    sigaction(number, nullptr, &action);
    if (action.sa_handler != SIG_IGN) sigaddset(&signals.watched, number);
  }
  std::signal(SIGCHLD, SIG_DFL);  // Ignoring it would discard exit statuses.
  sigaddset(&signals.watched, SIGCHLD);

  // Writing a message must never stop or end a process that has cleaning up to do.
  sigset_t blocked = signals.watched;
  sigaddset(&blocked, SIGPIPE);
  sigaddset(&blocked, SIGTTOU);
  sigprocmask(SIG_BLOCK, &blocked, &signals.original_mask);
  return signals;
}

// Passes signals on until the supervisor ends, and returns its wait status.
int Relay(pid_t supervisor, const sigset_t& watched) {
  int status = 0;
  while (waitpid(supervisor, &status, WNOHANG) == 0) {
    siginfo_t info;
    const int number = sigwaitinfo(&watched, &info);
    if (number < 0 || number == SIGCHLD) continue;
    const bool typed = info.si_code == SI_KERNEL && (number == SIGINT || number == SIGQUIT);
    sigqueue(supervisor, number, {.sival_int = typed ? kRanksHaveIt : 0});
  }
  return status;
}

}  // namespace

absl::StatusOr<int> Launch(const LaunchOptions& options) {
  SCCL_RETURN_IF_ERROR(ExportJob(options.ranks));
  const Signals signals = BlockSignals();
  // A shell can leave us children of its own, such as the `tee` of `> >(tee log)`.
  const std::vector<pid_t> inherited = Children();
  prctl(PR_SET_CHILD_SUBREAPER, 1);

  std::fflush(nullptr);
  const pid_t launcher = getpid();
  const pid_t supervisor = fork();
  if (supervisor < 0) return SystemError("cannot start the supervisor");
  if (supervisor == 0) _exit(Supervise(options, signals, launcher));

  const int status = Relay(supervisor, signals.watched);
  if (WIFEXITED(status)) return WEXITSTATUS(status);
  KillDescendants(inherited);
  return absl::AbortedError(absl::StrCat("the ranks' supervisor ", DescribeEnd(status)));
}

}  // namespace sccl::cli
