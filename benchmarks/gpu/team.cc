#include "benchmarks/gpu/team.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <map>
#include <optional>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace sccl::bench {

struct Team::Board {
  struct Seat {
    std::atomic<uint64_t> meetings;
    double value;
    char activity[256];
  };

  // Ends the process, since its other ranks may be stuck in a call.
  [[noreturn]] void Fail(int rank, const absl::Status& status) {
    if (failing.exchange(true)) {
      while (true) pause();  // Until the first to fail has had its say.
    }
    absl::SNPrintF(failure, sizeof(failure), "%s", Blame(rank, status.message()));
    _exit(1);
  }

  std::string Blame(int rank, std::string_view what) const {
    const std::string_view activity = seats[rank].activity;
    if (activity.empty()) return std::string(what);
    return absl::StrFormat("rank %d, %s: %s", rank, activity, what);
  }

  // The rank that the others wait for, if any do.
  int Hindmost(int ranks) const {
    const auto meetings = [](const Seat& seat) { return seat.meetings.load(); };
    return static_cast<int>(std::ranges::min_element(seats, seats + ranks, {}, meetings) - seats);
  }

  Seat seats[kMaxRanks];
  std::atomic<bool> failing;
  char failure[4096];
};

namespace {

// Child processes, each known by its first rank. Those still running are killed at the end.
class Children {
 public:
  struct Ending {
    int rank;
    int wait_status;
  };

  Children() = default;
  Children(const Children&) = delete;
  Children& operator=(const Children&) = delete;
  ~Children() { KillAll(); }

  absl::Status Start(int rank, const std::function<void()>& run) {
    std::fflush(nullptr);
    const pid_t parent = getpid();
    const pid_t child = fork();
    if (child < 0) return SystemError("cannot start a rank");
    if (child == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      // NCCL logs to standard output, where the report goes.
      dup2(STDERR_FILENO, STDOUT_FILENO);
      if (getppid() == parent) run();
      std::fflush(nullptr);
      _exit(0);
    }
    ranks_[child] = rank;
    return absl::OkStatus();
  }

  bool running() const { return !ranks_.empty(); }

  // A child that has ended badly since the last call.
  std::optional<Ending> Poll() {
    for (auto child = ranks_.begin(); child != ranks_.end();) {
      Ending ending{child->second, 0};
      if (waitpid(child->first, &ending.wait_status, WNOHANG) == 0) {
        ++child;
        continue;
      }
      child = ranks_.erase(child);
      if (ending.wait_status != 0) return ending;
    }
    return std::nullopt;
  }

  void KillAll() {
    for (const auto& [child, rank] : ranks_) kill(child, SIGKILL);
    for (const auto& [child, rank] : ranks_) waitpid(child, nullptr, 0);
    ranks_.clear();
  }

 private:
  std::map<pid_t, int> ranks_;
};

std::string Describe(int wait_status) {
  if (WIFSIGNALED(wait_status)) {
    return absl::StrCat("its process was ended by a signal: ", strsignal(WTERMSIG(wait_status)));
  }
  return absl::StrCat("its process exited with status ", WEXITSTATUS(wait_status));
}

}  // namespace

absl::Status Team::Run(const Shape& shape, const std::function<absl::Status(Team&)>& body) {
  SCCL_ASSIGN_OR_RETURN(const std::shared_ptr<Board[]> shared, ShareWithChildren<Board>());
  Board& board = shared[0];
  const auto play = [&](int rank) {
    Team team(board, rank, shape.ranks);
    if (const absl::Status status = body(team); !status.ok()) board.Fail(rank, status);
  };
  Children children;
  const int threads = shape.processes ? 1 : shape.ranks;
  for (int first = 0; first < shape.ranks; first += threads) {
    SCCL_RETURN_IF_ERROR(children.Start(first, [&] {
      std::vector<std::jthread> others;
      for (int rank = first + 1; rank < first + threads; ++rank) others.emplace_back(play, rank);
      play(first);
    }));
  }

  using Clock = std::chrono::steady_clock;
  uint64_t meetings = 0;
  for (Clock::time_point last_meeting = Clock::now(); children.running();) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if (const std::optional<Children::Ending> ending = children.Poll()) {
      children.KillAll();
      if (board.failure[0] != '\0') return absl::AbortedError(board.failure);
      return absl::AbortedError(board.Blame(ending->rank, Describe(ending->wait_status)));
    }
    const int hindmost = board.Hindmost(shape.ranks);
    const uint64_t now = board.seats[hindmost].meetings;
    if (std::exchange(meetings, now) != now) last_meeting = Clock::now();
    if (Clock::now() - last_meeting > std::chrono::seconds(shape.timeout_seconds)) {
      children.KillAll();
      return absl::DeadlineExceededError(board.Blame(
          hindmost, absl::StrCat("no progress for ", shape.timeout_seconds, " s (--timeout)")));
    }
  }
  return absl::OkStatus();
}

void Team::Announce(std::string_view activity) {
  Board::Seat& seat = board_.seats[rank_];
  absl::SNPrintF(seat.activity, sizeof(seat.activity), "%s", activity);
}

// Ranks never sleep here, so that they leave together.
void Team::Meet() {
  const uint64_t meeting = ++board_.seats[rank_].meetings;
  for (int peer = 0; peer < ranks_; ++peer) {
    while (board_.seats[peer].meetings < meeting) std::this_thread::yield();
  }
}

double Team::Max(double value) {
  board_.seats[rank_].value = value;
  Meet();
  for (int peer = 0; peer < ranks_; ++peer) value = std::max(value, board_.seats[peer].value);
  Meet();
  return value;
}

}  // namespace sccl::bench
