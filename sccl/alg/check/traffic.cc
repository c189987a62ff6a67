#include "sccl/alg/check/traffic.h"

#include <algorithm>
#include <array>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_format.h"
#include "sccl/core/call.h"
#include "sccl/core/status.h"

namespace sccl {
namespace {

bool IsPeer(const Endpoint& endpoint) { return endpoint.place == Endpoint::Place::kPeer; }

// The rule that the step breaks, or null.
const char* Flaw(const Schedule& schedule, const Step& step, Position position, uint32_t rounds) {
  const std::span<const Endpoint> sources = schedule.Sources(step);
  const std::span<const Endpoint> destinations = schedule.Destinations(step);
  if (step.round >= rounds) return "its round is beyond the itinerary's";
  if (sources.empty() || destinations.empty()) return "it lacks a source or a destination";
  if (!std::ranges::all_of(destinations.subspan(1), IsPeer))
    return "a local destination is not listed first";
  if (IsPeer(destinations.back()) && step.reduces() && std::ranges::none_of(sources, IsPeer)) {
    return "it converts what it sends, but receives nothing";
  }
  for (const Endpoint& endpoint :
       schedule.endpoints().subspan(step.first_endpoint, sources.size() + destinations.size())) {
    if (IsPeer(endpoint) &&
        (endpoint.peer < 0 || endpoint.peer >= position.size || endpoint.peer == position.rank)) {
      return "a peer is not another rank";
    }
    uint64_t count = 0;
    for (const Extent& extent : schedule.Extents(endpoint)) {
      if (extent.count * extent.repeats == 0) return "an extent is empty";
      count += extent.count * extent.repeats;
    }
    if (endpoint.extent_count != 0 && count != step.count)
      return "its extents do not add up to its count";
  }
  return nullptr;
}

absl::Status CheckSteps(const Schedule& schedule, Position position, uint32_t rounds) {
  uint32_t latest = 0;
  for (const Step& step : schedule.steps()) {
    const char* flaw = step.round < latest ? "it is listed after a later round"
                                           : Flaw(schedule, step, position, rounds);
    if (flaw != nullptr) {
      return absl::InternalError(absl::StrFormat("rank %d has a bad step in round %d: %s",
                                                 position.rank, step.round, flaw));
    }
    latest = step.round;
  }
  return absl::OkStatus();
}

// A step's task or its sends, at their place in a rank's order.
struct Entry {
  uint64_t tick;
  uint64_t segment;
  uint32_t slot_round;
  bool sends;
  const Schedule* schedule;
  const Step* step;
};

std::vector<Entry> EntriesOf(const Itinerary& itinerary) {
  std::vector<Entry> entries;
  uint64_t segment = 0;
  for (const auto& [schedule, repeats] : itinerary.passes) {
    for (const uint64_t end = segment + repeats; segment < end; ++segment) {
      for (const Step& step : schedule.steps()) {
        const uint64_t tick = segment * itinerary.stagger() + step.round;
        const std::span<const Endpoint> destinations = schedule.Destinations(step);
        if (!IsPeer(destinations[0]) || std::ranges::any_of(schedule.Sources(step), IsPeer)) {
          entries.push_back({tick, segment, step.round, false, &schedule, &step});
        }
        if (IsPeer(destinations.back()))
          entries.push_back({tick + 1, segment, step.round + 1, true, &schedule, &step});
      }
    }
  }
  std::ranges::stable_sort(entries, {}, &Entry::tick);
  return entries;
}

void AddRank(const Itinerary& itinerary, int rank, Traffic& traffic) {
  std::array<int, Itinerary::kLanes> latest;
  latest.fill(Traffic::kNone);
  for (const Entry& entry : EntriesOf(itinerary)) {
    int& slot = latest[entry.segment % Itinerary::kLanes];
    if (slot == Traffic::kNone || traffic.slots[slot].segment != entry.segment ||
        traffic.slots[slot].round != entry.slot_round) {
      const auto added = static_cast<int>(traffic.slots.size());
      (slot == Traffic::kNone ? traffic.first_slots.emplace_back() : traffic.slots[slot].next) =
          added;
      traffic.slots.push_back({rank, entry.segment, entry.slot_round, entry.schedule});
      slot = added;
    }
    if (!entry.sends) {
      traffic.slots[slot].tasks.push_back(static_cast<int>(traffic.tasks.size()));
      traffic.tasks.push_back({slot, entry.step});
      continue;
    }
    for (const Endpoint& to : entry.schedule->Destinations(*entry.step)) {
      if (!IsPeer(to)) continue;
      traffic.slots[slot].sends.push_back(static_cast<int>(traffic.messages.size()));
      traffic.messages.push_back({slot, entry.step, to.peer});
    }
  }
}

absl::Status Match(Traffic& traffic) {
  // The next message on each link, by sender and receiver.
  absl::flat_hash_map<std::pair<int, int>, int> heads;
  for (int index = static_cast<int>(traffic.messages.size()); index-- > 0;) {
    Traffic::Message& message = traffic.messages[index];
    int& head = heads.try_emplace({traffic.slots[message.slot].rank, message.to}, Traffic::kNone)
                    .first->second;
    if (head != Traffic::kNone) traffic.messages[head].previous = index;
    message.next = std::exchange(head, index);
  }
  for (int index = 0; index < std::ssize(traffic.tasks); ++index) {
    Traffic::Task& task = traffic.tasks[index];
    const Traffic::Slot& slot = traffic.slots[task.slot];
    for (const Endpoint& from : slot.schedule->Sources(*task.step)) {
      if (!IsPeer(from)) continue;
      int& head = heads.try_emplace({from.peer, slot.rank}, Traffic::kNone).first->second;
      const auto fail = [&](const char* flaw) {
        return absl::InternalError(
            absl::StrFormat("%s receives from rank %d, %s", slot.Describe(), from.peer, flaw));
      };
      if (head == Traffic::kNone) return fail("which sends nothing");
      Traffic::Message& message = traffic.messages[head];
      const Traffic::Slot& sender = traffic.slots[message.slot];
      if (sender.segment != slot.segment || sender.round != slot.round)
        return fail("which sends in another round");
      if (message.step->count != task.step->count) return fail("which sends another count");
      if (message.step->to != task.step->from) return fail("which sends another stage");
      message.task = index;
      task.receives.push_back(std::exchange(head, message.next));
    }
  }
  for (const Traffic::Message& message : traffic.messages) {
    if (message.task != Traffic::kNone) continue;
    return absl::InternalError(
        absl::StrFormat("rank %d never receives what rank %d sends in round %d", message.to,
                        traffic.slots[message.slot].rank, message.step->round));
  }
  return absl::OkStatus();
}

}  // namespace

std::string Traffic::Slot::Describe() const {
  return absl::StrFormat("rank %d, in round %d of segment %d,", rank, round, segment);
}

absl::StatusOr<Traffic> Traffic::Of(std::span<const Itinerary> ranks) {
  Traffic traffic;
  const auto size = static_cast<int>(ranks.size());
  for (int rank = 0; rank < size; ++rank) {
    const Itinerary& itinerary = ranks[rank];
    if (itinerary.rounds != ranks[0].rounds || itinerary.advance != ranks[0].advance) {
      return absl::InternalError(
          absl::StrFormat("rank %d and rank 0 differ in rounds or advance", rank));
    }
    for (const Itinerary::Pass& pass : itinerary.passes) {
      SCCL_RETURN_IF_ERROR(CheckSteps(pass.schedule, {rank, size}, itinerary.rounds));
    }
    AddRank(itinerary, rank, traffic);
  }
  SCCL_RETURN_IF_ERROR(Match(traffic));
  return traffic;
}

}  // namespace sccl
