// An itinerary bound to sizes, links and a kernel, for Flow. It holds no address, and never changes
// once built.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "sccl/alg/itinerary.h"
#include "sccl/core/call.h"
#include "sccl/core/partial.h"
#include "sccl/kernels/fold.h"
#include "sccl/transport/link.h"
#include "sccl/transport/mesh.h"

namespace sccl::host {

struct FlowPlan {
  // Consecutive items of one of the vectors below.
  struct Items {
    uint32_t first = 0;
    uint32_t count = 0;
  };

  // Local elements.
  struct Range {
    Endpoint::Place place = Endpoint::Place::kPeer;
    uint8_t size = 0;  // Bytes per element.
    Items extents;
  };

  // One use of a link, in one direction.
  struct Port {
    Link* link = nullptr;
    int peer = 0;
    // The send or take of the same slot that has the link first, counted within the slot, or -1.
    int after = -1;
    bool has_factor = false;  // A message with the sender's factor goes ahead of the values.
  };

  struct Send {
    uint64_t count;
    Range from;
    Port port;
  };

  // A local range or, if the port has a link, a peer's values of the range's size.
  struct Source {
    Range range;
    Port port;
    bool partial = false;
  };

  // A step's writing of a local range.
  struct Take {
    uint64_t count;
    Items sources;
    Range to;
    // The slot's sends that read this range, counted within the slot. If it is in the output, they
    // read the input, and matter only in place.
    Items trailed;
    bool reduces = false;
    bool any_raw = false;
    bool finishes = false;
  };

  // The sends of one round, and the takes of the next. They run together.
  struct Slot {
    uint32_t round;  // That of the takes.
    Items sends;
    Items takes;
  };

  struct Pass {
    Items slots;
    uint64_t end;  // The number of segments up to this pass's last.
  };

  // Reuses the storage of any earlier plan.
  void Build(const Itinerary& itinerary, const Call& call, PartialType partial, Mesh& mesh);

  std::vector<Pass> passes;
  std::vector<Slot> slots;
  std::vector<Send> sends;
  std::vector<Take> takes;
  std::vector<Source> sources;
  std::vector<Extent> extents;
  std::vector<uint32_t> trailed;
  std::vector<Link*> links;  // Each once.
  FoldKernel fold;

  uint64_t advance = 0;
  uint32_t stagger = 1;
  size_t partial_bytes = 0;  // Of one lane's scratch, which has the spare values after these.
  size_t lane_bytes = 0;
  int64_t in_place_distance = 0;  // From the output to the input, in elements.
};

}  // namespace sccl::host
