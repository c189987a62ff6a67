#pragma once

#include <cstddef>

#include "absl/status/status.h"
#include "sccl/alg/itinerary.h"
#include "sccl/alg/medium.h"
#include "sccl/config/settings.h"
#include "sccl/core/call.h"
#include "sccl/topo/cluster.h"

namespace sccl {

// Chooses an algorithm for each call, the same on all ranks. For one thread at a time.
class Selector {
 public:
  // Of `settings`, only those that all ranks agree on are used.
  Selector(Cluster cluster, const Media& media, const Settings& settings);

  // Fills `itinerary`, in the storage that it has, by the call's own request if it has one, else by
  // SCCL_ALGO, else with the cheapest. Fails with kInvalidArgument if the call's own request cannot
  // be met. One of SCCL_ALGO that cannot is passed over, with one warning.
  absl::Status Route(const Call& call, int rank, Itinerary& itinerary);

  const Cluster& cluster() const { return cluster_; }

 private:
  Cluster cluster_;
  Media media_;
};

}  // namespace sccl
