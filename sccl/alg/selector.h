#pragma once

#include <string>

#include "absl/container/flat_hash_set.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sccl/alg/chooser.h"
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
  // be met. One of SCCL_ALGO that cannot is passed over, with one warning from rank 0.
  absl::Status Route(const Call& call, int rank, Itinerary& itinerary);

  // What Route does, before it builds anything.
  absl::StatusOr<Candidate> Choose(const Call& call, int rank);

  const Cluster& cluster() const { return cluster_; }
  const Chooser& chooser() const { return chooser_; }

 private:
  // The algorithm, if it is a direct one and known without a search.
  const Algorithm* Shortcut(const Call& call) const;
  void WarnOnce(int rank, const std::string& message);

  Cluster cluster_;
  Chooser chooser_;
  AlgorithmRequest settings_request_;
  absl::flat_hash_set<std::string> warnings_;
};

}  // namespace sccl
