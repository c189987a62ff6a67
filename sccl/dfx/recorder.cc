// Writing the records.

#include "sccl/dfx/recorder.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace sccl {

using Place = Endpoint::Place;

Recorder::Recorder(Board board, Options options)
    : board_(std::move(board)),
      memory_(AllocateLazily(options.enabled ? sizeof(Rings) : 0)),
      options_(std::move(options)) {}

// An outline that never gets a time to fade brings every call here.
void Recorder::StartSlowly(uint64_t number, const Call& call, Outline& outline, int64_t ticks) {
  if (enabled()) {
    Open(outline);
    AddSteps(outline, call.signature);
    if (!options_.logs) outline.fades_at = outline.place + kOutlinedTasks / 2;
    Note(number, call, outline);
    if (options_.logs) Log(number, call);
  }
  board_.own().Start(number, call, ticks);
}

void Recorder::Open(Outline& outline) {
  AlgorithmName name;
  SetText(name, outline.itinerary->algorithm);
  outline.place = outlined_.load(std::memory_order_relaxed);
  outline.tasks = 0;
  outlined_.store(outline.place + 1, std::memory_order_relaxed);
  rings().outlines[outline.place % kOutlinedTasks].Store(std::bit_cast<OutlinedTask>(name));
}

void Recorder::Add(Outline& outline, const OutlinedTask& task) {
  if (outline.tasks == kOutlinedTasks / 4) return;
  const uint64_t place = outline.place + ++outline.tasks;
  outlined_.store(place + 1, std::memory_order_relaxed);
  rings().outlines[place % kOutlinedTasks].Store(task);
}

void Recorder::AddSteps(Outline& outline, const Signature& signature) {
  const std::array<size_t, 3> sizes = {SizeOf(signature.type), outline.partial_size,
                                       SizeOf(signature.output_type)};
  uint64_t shift = 0;
  const auto bytes_into = [&](const Endpoint& range) {
    return (range.offset + shift) * (range.place == Place::kInput ? sizes.front() : sizes.back());
  };
  for (const auto& [schedule, repeats] : outline.itinerary->passes) {
    for (const Step& step : schedule.steps()) {
      const auto add = [&](TaskKind kind, const Endpoint& from, const Endpoint& to, int peer,
                           Stage stage) {
        Add(outline,
            {kind, from.place, to.place, 0, peer, step.round, static_cast<uint32_t>(repeats),
             bytes_into(from), bytes_into(to), step.count * sizes[static_cast<size_t>(stage)]});
      };
      const Endpoint link = Endpoint::Peer(0);
      const Endpoint& result = step.destination_count != 0 ? schedule.Destinations(step)[0] : link;
      const Endpoint* local = &link;
      for (const Endpoint& source : schedule.Sources(step)) {
        if (source.place != Place::kPeer) {
          local = &source;
        } else {
          add(step.count == 0 ? TaskKind::kWait : TaskKind::kReceive, link,
              step.reduces() ? link : result, source.peer, step.from);
        }
      }
      if (step.count != 0 && (step.reduces() || (local != &link && result.place != Place::kPeer))) {
        add(step.reduces() ? TaskKind::kReduce : TaskKind::kCopy, *local, result, kNoPeer, step.to);
      }
      for (const Endpoint& destination : schedule.Destinations(step)) {
        if (destination.place != Place::kPeer) continue;
        add(step.count == 0 ? TaskKind::kSignal : TaskKind::kSend, step.reduces() ? result : *local,
            link, destination.peer, step.to);
      }
    }
    shift += repeats * outline.itinerary->advance;
  }
}

void Recorder::NoteTask(TaskKind kind, int peer, const void* source, void* destination,
                        uint64_t bytes) {
  if (!enabled()) return;
  Append({{.count = bytes, .root = peer},
          source,
          destination,
          board_.own().head(),
          static_cast<uint64_t>(kind)});
  TimeTransfers();
}

void Recorder::TimeTransfers() {
  if (!enabled()) return;
  const int64_t now = Ticks();
  const uint64_t end = appended_.load(std::memory_order_relaxed);
  for (uint64_t id = std::max(finished_.load(), end - std::min(end, kPairwiseTasks)); id < end;
       ++id) {
    std::atomic<uint64_t>& timed = rings().pairwise_timed[id % kPairwiseTasks];
    if (timed.load(std::memory_order_relaxed) == id + 1) continue;
    rings().pairwise_ticks[id % kPairwiseTasks][0].store(now, std::memory_order_relaxed);
    timed.store(id + 1, std::memory_order_release);
  }
}

void Recorder::TimeEnds() {
  if (!enabled()) return;
  const int64_t now = Ticks();
  const uint64_t end = appended_.load(std::memory_order_relaxed);
  for (uint64_t id = std::max(finished_.load(), end - std::min(end, kPairwiseTasks)); id < end;
       ++id) {
    rings().pairwise_ticks[id % kPairwiseTasks][1].store(now, std::memory_order_relaxed);
  }
}

}  // namespace sccl
