#include "sccl/bootstrap/ward.h"

#include <algorithm>
#include <mutex>
#include <span>

#include "absl/strings/str_join.h"
#include "sccl/debug/log.h"
#include "sccl/dfx/archive.h"
#include "sccl/os/process.h"

namespace sccl {
namespace {

constexpr size_t kTasksPerStream = 256;
constexpr size_t kEarlierTasksLogged = 50;

// Keeps a thread from returning its error, and perhaps exiting, while another writes the records.
struct Morgue {
  std::mutex mutex;
};

// An abort is also how many programs shut down.
bool IsOrderlyAbort(const Dossier& dossier) {
  return Finding::In(dossier.failure).fault == Fault::kAborted &&
         std::ranges::none_of(dossier.ranks, [](const RankState& state) {
           return state.waiting || state.head > state.tail;
         });
}

void LogWaitingTask(const Dossier& dossier) {
  const auto task = std::ranges::find(dossier.tasks, TaskState::kWaiting, &Task::state);
  if (task == dossier.tasks.end()) return;
  std::span earlier(std::ranges::find(dossier.tasks, task->stream, &Task::stream), task);
  earlier = earlier.last(std::min(earlier.size(), kEarlierTasksLogged));
  const RankState& own = dossier.ranks[task->rank];
  SCCL_INFO_ALWAYS(
      "%s rank %d of %d (submitted %d, head %d, tail %d) failed in %s; earlier tasks: %s",
      dossier.name, task->rank, dossier.ranks.size(), own.submitted, own.head, own.tail,
      task->Describe(),
      earlier.empty() ? "none" : absl::StrJoin(earlier, " ", [](std::string* to, const Task& t) {
        *to += t.Abbreviate();
      }));
}

}  // namespace

Dossier Ward::CompileDossier() const {
  if (relay != nullptr) relay->PostProgress();
  Dossier dossier;
  dossier.id = id;
  dossier.name = name;
  dossier.failure = board->failure();
  dossier.ranks = board->ReadAll();
  dossier.time = NanosecondsOn(CLOCK_REALTIME);
  for (int rank = 0; rank < std::ssize(hosts); ++rank) {
    dossier.sources.push_back({hosts[rank], board->IsSharer(rank)});
    if (RankState& state = dossier.ranks[rank]; state.pid == 0) {  // It was never heard from.
      state.pid = pids[rank];
      state.outdated |= !board->IsSharer(rank);
      state.stopped &= board->entry(rank).outdated();
    }
  }
  for (const TaskStream stream : {TaskStream::kCollective, TaskStream::kPairwise}) {
    const std::vector<Task> tasks = recorder->Read(stream);
    // The latest, unless that would leave out the one that waits.
    const auto waiting = std::ranges::find(tasks, TaskState::kWaiting, &Task::state);
    const std::span<const Task> kept(
        tasks.begin(), waiting + std::min<ptrdiff_t>(tasks.end() - waiting, kTasksPerStream / 2));
    std::ranges::copy(kept.last(std::min(kept.size(), kTasksPerStream)),
                      std::back_inserter(dossier.tasks));
  }
  return dossier;
}

void Ward::PerformAutopsy() const {
  if (!board->failed() || !recorder->enabled()) return;
  const std::lock_guard lock(PerProcess<Morgue>().mutex);
  if (!board->ClaimAutopsy()) return;
  const Dossier dossier = CompileDossier();
  if (IsOrderlyAbort(dossier)) return;
  LogWaitingTask(dossier);
  if (record_directory.empty()) return;
  // Not a warning, which would replace the failure as the last error.
  const absl::StatusOr<std::string> path =
      SaveDossier(record_directory, dossier, board->position().rank);
  if (path.ok()) {
    SCCL_INFO_ALWAYS("%s: saved the records for `sccl doctor` and `sccl trace` in %s", name, *path);
  } else {
    SCCL_INFO_ALWAYS("%s: saved no records (SCCL_RECORD_DIR): %s", name, path.status().message());
  }
}

}  // namespace sccl
