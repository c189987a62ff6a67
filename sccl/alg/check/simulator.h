// Times all ranks' itineraries, message by message, with the constants of speeds.h.
#pragma once

#include <vector>

#include "sccl/alg/check/traffic.h"
#include "sccl/alg/cost.h"
#include "sccl/alg/medium.h"
#include "sccl/topo/cluster.h"

namespace sccl {

struct Simulation {
  struct Flight {
    double sent;
    double arrived;
  };

  double seconds = 0;           // Until the last rank is done.
  std::vector<Flight> flights;  // By message.
};

// Each rank has one processor, and each host one port that carries a message at a time in each
// direction. Links hold whatever is sent, and lose nothing to incast.
Simulation Simulate(const Traffic& traffic, const Cluster& cluster, const Media& media,
                    const Widths& widths);

}  // namespace sccl
