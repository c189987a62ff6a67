#include "sccl/engine/gpu/route.h"

#include <algorithm>
#include <bit>

namespace sccl::gpu {
namespace {

// Less than this is moved by one block sooner than two can agree that they have finished.
constexpr uint32_t kLeastChunkBytes = 4 << 10;

// The step as a hub, which is the most general form.
Hub Bind(const Call& call, const Schedule& schedule, const Step& step, const Layout& layout,
         int rank) {
  const size_t size = SizeOf(call.signature.type);
  const size_t output_size = SizeOf(call.signature.output_type);
  Hub hub{};
  hub.count = step.count;
  hub.reduces = step.reduces();
  for (const Endpoint& source : schedule.Sources(step)) {
    const bool own = source.place != Endpoint::Place::kPeer;
    hub.sources |= Only(own ? rank : source.peer);
    if (own && step.count != 0) hub.input = call.input + source.offset * size;
  }
  for (const Endpoint& destination : schedule.Destinations(step)) {
    const bool own = destination.place != Endpoint::Place::kPeer;
    hub.destinations |= Only(own ? rank : destination.peer);
    if (own && step.count != 0) hub.output = call.output + destination.offset * output_size;
  }
  // As many blocks as there is work for. Both ends of a message come to the same size.
  const uint64_t share = (step.count * output_size + layout.task_blocks - 1) / layout.task_blocks;
  const uint64_t chunk_bytes = std::clamp<uint64_t>(
      std::bit_ceil(share), std::min(kLeastChunkBytes, layout.packet_bytes), layout.slot_bytes);
  hub.chunk_shift = static_cast<uint8_t>(std::countr_zero(chunk_bytes / output_size));
  return hub;
}

}  // namespace

Route Route::Of(const Call& call, const Schedule& schedule, const Layout& layout, int rank,
                Ranks borrowers) {
  Route route;
  for (const Step& step : schedule.steps()) {
    const Hub hub = Bind(call, schedule, step, layout, rank);
    if (hub.count > route.longest) route.longest = hub.count;
    if (hub.count != 0) {
      route.chunks = std::max(route.chunks, ((hub.count - 1) >> hub.chunk_shift) + 1);
    }
    route.relays |= step.round > 1;
    const auto leg = [&hub](int peer, bool lends) {
      return Leg{hub, hub.chunk_shift, static_cast<uint8_t>(peer), lends};
    };
    Ranks peers = hub.destinations & ~Only(rank);
    if (hub.reduces || (step.round != 0 && peers != 0)) {
      route.hub = hub;
      continue;
    }
    if (peers != hub.destinations) {
      route.receives.push_back(leg(std::countr_zero(hub.sources), /*lends=*/false));
    }
    for (; peers != 0; peers &= peers - 1) {
      const int peer = std::countr_zero(peers);
      route.sends.push_back(leg(peer, hub.count != 0 && (borrowers & Only(peer)) != 0));
    }
  }
  return route;
}

std::optional<Brief> Route::Abridge(const Task& task, const Layout& layout, int rank) const {
  const uint64_t bytes = longest * task.formula.size;
  const bool sums = hub.sources != 0;
  if (layout.ranks < 2 || layout.ranks > Brief::kMostRanks || relays || task.uneven ||
      task.arrivals != nullptr || task.formula.op == ReduceOp::kPreMulSum ||
      task.formula.type != task.formula.output_type || chunks > layout.task_blocks ||
      (sums && (hub.destinations != Only(rank) || !hub.reduces ||
                (bytes != 0 && !IsPlainSum(task.formula, static_cast<int>(layout.ranks)))))) {
    return std::nullopt;
  }
  Brief brief{};
  brief.words = static_cast<uint32_t>(bytes / 4);
  bool fits = bytes % 4 == 0;
  const auto note = [&](const Range& range, int shift, uint32_t& ranks, int peer) {
    const uint64_t chunk_bytes = uint64_t{task.formula.size} << shift;
    brief.chunk_words = static_cast<uint32_t>(chunk_bytes / 4);
    fits &= range.count == longest && chunk_bytes <= layout.packet_bytes &&
            (ranks & Only(peer)) == 0 &&
            (reinterpret_cast<uintptr_t>(range.input) | reinterpret_cast<uintptr_t>(range.output)) %
                    4 ==
                0;
    ranks |= Only(peer);
  };
  for (const Leg& leg : sends) {
    note(leg, leg.chunk_shift, brief.sends, leg.peer);
    brief.from[leg.peer] = leg.input;
  }
  for (const Leg& leg : receives) {
    note(leg, leg.chunk_shift, brief.receives, leg.peer);
    brief.to[leg.peer] = leg.output;
    if (leg.peer != rank) continue;
    brief.sends |= Only(rank);
    brief.from[rank] = leg.input;
  }
  if (sums) {
    note(hub, hub.chunk_shift, brief.sends, rank);
    brief.from[rank] = hub.input;
    brief.receives = hub.sources;
    brief.sum = hub.output;
  }
  return fits ? std::optional(brief) : std::nullopt;
}

}  // namespace sccl::gpu
