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

}  // namespace sccl::gpu
