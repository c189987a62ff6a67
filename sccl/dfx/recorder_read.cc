// Turning the records into tasks.

#include <algorithm>
#include <bit>

#include "sccl/debug/log.h"
#include "sccl/dfx/recorder.h"
#include "sccl/os/clock.h"

namespace sccl {
namespace {

bool Sends(TaskKind kind) { return kind == TaskKind::kSend || kind == TaskKind::kSignal; }

// Marks the first of `tasks` that is open and that `fits`.
template <class Fits>
void MarkWaiting(std::span<Task> tasks, Fits fits) {
  const auto found = std::ranges::find_if(
      tasks, [&](const Task& task) { return task.state == TaskState::kOpen && fits(task); });
  if (found != tasks.end()) found->state = TaskState::kWaiting;
}

}  // namespace

TaskLink Recorder::LinkTo(int peer) const {
  if (peer == kNoPeer || peer == board_.position().rank) return TaskLink::kLocal;
  return board_.IsSharer(peer) ? TaskLink::kSharedMemory : options_.to_others;
}

// Adds nothing if the call's records have been overwritten.
void Recorder::Expand(uint64_t number, const CallRecord& call, std::vector<Task>& tasks) const {
  const Posted<NotedCall>& posted = rings().calls[number % RankEntry::kHistory];
  const NotedCall noted = posted.Load();
  if (noted.number != number || posted.Load().number != number) return;
  const auto address = [&](Endpoint::Place place, uint64_t offset) -> uint64_t {
    if (place != Endpoint::Place::kInput && place != Endpoint::Place::kOutput) return 0;
    return reinterpret_cast<uintptr_t>(place == Endpoint::Place::kInput ? noted.input
                                                                        : noted.output) +
           offset;
  };
  const auto name =
      std::bit_cast<AlgorithmName>(rings().outlines[noted.place % kOutlinedTasks].Load());
  std::vector<OutlinedTask> outlined;
  for (uint64_t i = 1; i <= noted.tasks; ++i)
    outlined.push_back(rings().outlines[(noted.place + i) % kOutlinedTasks].Load());
  if (outlined_.load() > noted.place + kOutlinedTasks) return;
  uint64_t id = number - 1 + noted.surplus;
  for (const OutlinedTask& task : outlined) {
    tasks.push_back({board_.position().rank, TaskStream::kCollective, id++, task.kind,
                     LinkTo(task.peer), TaskState::kOpen, task.peer,
                     address(task.from, task.source), address(task.to, task.destination),
                     task.bytes, task.round, task.repeats, number, call,
                     std::string(TextIn(name))});
  }
}

Task Recorder::ExpandPairwise(uint64_t id, const RankState& own) const {
  const PairwiseTask noted = rings().pairwise[id % kPairwiseTasks].Load();
  const int peer = noted.signature.root;
  const bool from_anyone = noted.call == 0 && peer == kAnySource;
  Task task{
      .rank = board_.position().rank,
      .stream = TaskStream::kPairwise,
      .id = id,
      .kind = noted.signature.operation == Operation::kSend ? TaskKind::kSend : TaskKind::kReceive,
      .link = from_anyone ? TaskLink::kSharedMemory : LinkTo(peer),
      .state = id < finished_.load() ? TaskState::kDone : TaskState::kOpen,
      .peer = peer,
      .source = reinterpret_cast<uintptr_t>(noted.source),
      .destination = reinterpret_cast<uintptr_t>(noted.destination),
      .bytes = noted.signature.bytes(),
      .call = {noted.signature}};
  if (noted.call != 0) {
    task.kind = static_cast<TaskKind>(noted.kind);
    const CallRecord* const call = own.Find(noted.call);
    task.call_number = noted.call;
    task.call = call != nullptr ? *call : CallRecord::Custom("", 0, DataType::kUint8);
  }
  return task;
}

std::vector<Task> Recorder::Read(TaskStream stream) const {
  if (!enabled()) return {};
  const RankState own = board_.own().Read(Uptime());
  return stream == TaskStream::kPairwise ? ReadPairwise(own) : ReadCollective(own);
}

std::vector<Task> Recorder::ReadPairwise(const RankState& own) const {
  std::vector<Task> tasks;
  const TickScale scale = TickScale::Now();
  const uint64_t end = appended_.load();
  for (uint64_t id = end - std::min(end, kPairwiseTasks); id < end; ++id) {
    Task task = ExpandPairwise(id, own);
    if (rings().pairwise_timed[id % kPairwiseTasks].load() == id + 1) {
      const auto& [began, ended] = rings().pairwise_ticks[id % kPairwiseTasks];
      task.times = {scale(began), scale(ended >= began ? ended.load() : 0)};
    }
    if (id + kPairwiseTasks > appended_.load()) tasks.push_back(std::move(task));
  }
  MarkWaiting(tasks, [&](const Task& task) {
    if (!own.waiting || task.peer != own.waiting_for) return false;
    return own.transfer ? task.call.signature == own.transfer->signature
                        : task.kind == TaskKind::kWait;
  });
  return tasks;
}

std::vector<Task> Recorder::ReadCollective(const RankState& own) const {
  std::vector<Task> tasks;
  // A kernel task has the surplus of the next call that is noted, so this goes backwards.
  uint64_t surplus = surplus_.load();
  for (uint64_t number = own.head + RankEntry::kHistory; number > own.head - own.recent.size();
       --number) {
    const NotedCall noted = rings().calls[number % RankEntry::kHistory].Load();
    if (noted.number == number) surplus = noted.surplus;
    if (number > own.head) continue;
    const CallRecord& call = *own.Find(number);
    const auto first = std::ssize(tasks);
    if (noted.number < number) {
      tasks.push_back({.rank = board_.position().rank,
                       .id = number - 1 + surplus,
                       .kind = TaskKind::kKernel,
                       .link = options_.of_kernels,
                       .bytes = call.signature.bytes(),
                       .call_number = number,
                       .call = call});
    }
    Expand(number, call, tasks);
    std::reverse(tasks.begin() + first, tasks.end());
    for (Task& task : std::span(tasks).subspan(first)) {
      task.times = own.TimesOf(number);
      task.state = number <= own.tail ? TaskState::kDone : TaskState::kOpen;
    }
  }
  std::ranges::reverse(tasks);
  const auto [round, sending] = board_.own().step();
  MarkWaiting(tasks, [&, round = round, sending = sending](const Task& task) {
    return own.waiting && !own.transfer &&
           (task.kind == TaskKind::kKernel ||
            (task.peer == own.waiting_for && task.round >= round && Sends(task.kind) == sending));
  });
  return tasks;
}

void Recorder::Log(uint64_t number, const Call& call) const {
  std::vector<Task> tasks;
  Expand(number, CallRecord::Of(call), tasks);
  for (const Task& task : tasks) Log(task);
}

void Recorder::LogNewestPairwise() const {
  Log(ExpandPairwise(appended_.load() - 1, board_.own().Read(Uptime())));
}

void Recorder::Log(const Task& task) const {
  SCCL_INFO_ALWAYS("%s rank %d: %s", options_.name, task.rank, task.Describe());
}

}  // namespace sccl
