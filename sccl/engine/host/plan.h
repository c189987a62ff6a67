// A schedule bound to sizes, links and kernels. It holds no address, and never changes once built.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "sccl/alg/schedule.h"
#include "sccl/core/signature.h"
#include "sccl/kernels/kernel.h"
#include "sccl/transport/shm/mesh.h"

namespace sccl::host {

struct Plan {
  // An Endpoint.
  struct Port {
    shm::Link* link;  // Null for a local range.
    size_t offset;    // Of a local range, in bytes.
    int peer;
  };

  // Its ports are its sources, then its destinations.
  struct Step {
    Kernel kernel;
    uint64_t signed_count;  // What its messages' signatures give as their count.
    // Lengths are in the kernel's units: elements for a reduction, and bytes for a copy.
    uint64_t length;
    uint64_t chunk_length;
    uint64_t first_tick;  // Chunk i runs at tick first_tick + i.
    uint64_t chunks;
    uint32_t first_port;
    uint16_t source_count;
    uint16_t destination_count;
    uint8_t source_unit;  // Bytes per unit.
    uint8_t destination_unit;
    uint8_t inline_bytes;  // The longest chunk that it sends in a header.
    bool reduces;
    bool sends_raw;  // What it sends is to be reduced.
    bool receives;
  };

  // Reuses the storage of any earlier plan.
  void Build(const Schedule& schedule, const Signature& signature, shm::Mesh& mesh);

  std::vector<Step> steps;
  std::vector<Port> ports;
  uint64_t ticks = 0;
  size_t scratch_bytes = 0;  // For what a reduction can only fetch from its peers.
  bool overwrites_what_it_sends = false;
  bool bypass_cache = false;
  // Every step is one chunk, too short to be lent.
  bool is_short = false;
  // Short, and every send comes before every receive.
  bool is_one_exchange = false;
};

// In a pre-multiplied sum, the sender's factor rides at this place in each header's payload.
inline constexpr size_t kFactorOffset = shm::kInlineBytes - sizeof(uint64_t);
static_assert(sizeof(shm::Loan) <= kFactorOffset);

}  // namespace sccl::host
