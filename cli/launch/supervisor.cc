#include "cli/launch/supervisor.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "cli/launch/children.h"
#include "cli/launch/spawn.h"
#include "cli/launch/verdict.h"
#include "sccl/core/status.h"
#include "sccl/topo/machine.h"

namespace sccl::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr Clock::time_point kNever = Clock::time_point::max();
// Failures this close to the first are judged together with it.
constexpr std::chrono::milliseconds kSettleTime{250};
constexpr std::chrono::seconds kTermToKill{1};

void Say(std::string_view message) {
  std::fputs(absl::StrCat("sccl run: ", message, "\n").c_str(), stderr);
}

class Supervisor {
 public:
  Supervisor(const LaunchOptions& options, const Signals& signals, pid_t launcher)
      : options_(options), signals_(signals), launcher_(launcher) {}

  absl::Status Start() {
    std::vector<CpuSet> cores;
    if (options_.bind) cores = Machine::Get().Cores(AllowedCpus());
    const std::vector<CpuSet> shares = ShareCores(cores, options_.ranks);
    for (int rank = 0; rank < options_.ranks && !Orphaned(); ++rank) {
      SCCL_ASSIGN_OR_RETURN(
          const pid_t pid, SpawnRank(options_.command, rank, shares[rank], signals_.original_mask));
      running_[pid] = rank;
    }
    return absl::OkStatus();
  }

  int Watch() {
    while (!running_.empty() && !Orphaned() && Clock::now() < kill_at_) {
      AwaitSignal(std::min({judge_at_, term_at_, kill_at_}));
      if (Clock::now() >= judge_at_) Announce();
      if (Clock::now() >= term_at_ && !running_.empty()) Terminate();
    }
    Announce();
    return exit_status_.value_or(0);
  }

 private:
  bool Orphaned() const { return getppid() != launcher_; }

  void AwaitSignal(Clock::time_point deadline) {
    const std::chrono::nanoseconds wait = std::max(deadline - Clock::now(), Clock::duration{0});
    const timespec timeout = {wait.count() / std::nano::den, wait.count() % std::nano::den};
    siginfo_t info;
    const int number =
        sigtimedwait(&signals_.watched, &info, deadline == kNever ? nullptr : &timeout);
    if (number == SIGCHLD) {
      // Of several children that ended together, the signal names the earliest.
      Reap(info.si_pid);
      while (Reap(-1)) {
      }
    } else if (number > 0) {
      const bool delivered = info.si_code == SI_QUEUE && info.si_value.sival_int == kRanksHaveIt;
      if (!delivered) SignalRanks(number);
      if (number != SIGUSR1 && number != SIGUSR2) BeginGrace(number);
    }
  }

  bool Reap(pid_t which) {
    int status;
    const pid_t pid = waitpid(which, &status, WNOHANG);
    if (pid <= 0) return false;
    const auto rank = running_.extract(pid);
    if (rank && status != 0 && !exit_status_) {
      failures_.push_back({rank.mapped(), status});
      judge_at_ = std::min(judge_at_, Clock::now() + kSettleTime);
      BeginGrace(0);
    }
    return true;
  }

  void BeginGrace(int signal) {
    if (term_at_ != kNever || kill_at_ != kNever) return;
    term_at_ = Clock::now() + std::chrono::seconds(options_.grace_seconds);
    ending_signal_ = signal;
  }

  void Announce() {
    judge_at_ = kNever;
    if (exit_status_ || failures_.empty()) return;
    const Verdict verdict = Judge(failures_);
    Say(verdict.message);
    exit_status_ = verdict.exit_status;
  }

  // Settles the exit status first, so that no rank is blamed for being ended.
  void Terminate() {
    Announce();
    if (!exit_status_) exit_status_ = 128 + ending_signal_;
    Say(absl::StrCat("ending the ranks that are still running: ", running_.size()));
    SignalRanks(SIGTERM);
    term_at_ = kNever;
    kill_at_ = Clock::now() + kTermToKill;
  }

  void SignalRanks(int number) const {
    for (const auto& [pid, rank] : running_) kill(pid, number);
  }

  const LaunchOptions& options_;
  const Signals& signals_;
  const pid_t launcher_;
  std::map<pid_t, int> running_;
  std::vector<Failure> failures_;
  std::optional<int> exit_status_;
  int ending_signal_ = 0;
  Clock::time_point judge_at_ = kNever;
  Clock::time_point term_at_ = kNever;
  Clock::time_point kill_at_ = kNever;
};

}  // namespace

int Supervise(const LaunchOptions& options, const Signals& signals, pid_t launcher) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  prctl(PR_SET_PDEATHSIG, SIGCHLD);  // Only to wake up and look.
  prctl(PR_SET_NAME, "supervisor");  // Out of reach of `killall sccl`.

  Supervisor supervisor(options, signals, launcher);
  int exit_status;
  if (const absl::Status status = supervisor.Start(); status.ok()) {
    // The ranks stay in the launcher's process group, which may own the terminal. The supervisor
    // leaves it, so as to survive a SIGKILL to the group.
    setpgid(0, 0);
    exit_status = supervisor.Watch();
  } else {
    Say(status.message());
    exit_status = absl::IsNotFound(status) ? 127 : 126;
  }
  KillDescendants();
  return exit_status;
}

}  // namespace sccl::cli
