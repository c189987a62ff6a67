// A whole job's calls and itineraries, for tests.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "absl/base/config.h"
#include "absl/status/statusor.h"
#include "sccl/alg/check/verifier.h"
#include "sccl/alg/selector.h"

namespace sccl {

// Sanitized builds run this many times fewer cases.
#if defined(ABSL_HAVE_ADDRESS_SANITIZER) || defined(ABSL_HAVE_THREAD_SANITIZER)
inline constexpr int kThinning = 40;
#else
inline constexpr int kThinning = 1;
#endif

inline constexpr auto kCollectives = std::to_array<Operation>(
    {Operation::kAllReduce, Operation::kReduce, Operation::kBroadcast, Operation::kAllGather,
     Operation::kAllGatherV, Operation::kReduceScatter, Operation::kReduceScatterV,
     Operation::kScatter, Operation::kGather, Operation::kAlltoAll, Operation::kAlltoAllV,
     Operation::kAlltoAllVC, Operation::kBarrier});

// `pods` lists each pod's hosts' sizes. Ranks are numbered host by host, or shuffled by a seed
// other than 0.
Cluster MakeCluster(const std::vector<std::vector<int>>& pods, uint32_t seed = 0);
inline Cluster EqualHosts(int hosts, int size) {
  return MakeCluster({std::vector<int>(hosts, size)});
}

Settings Asking(std::string_view algorithm, Determinism determinism = Determinism::kTrue);

// Every rank's call on float32. The seed gives the root, each rank's own stride or displacements,
// and uneven counts of up to `count`, some of them 0.
class Job {
 public:
  Job(Operation operation, int ranks, uint64_t count, uint32_t seed = 0);
  Job(const Job&) = delete;

  const Call& call() const { return calls_[0]; }
  std::span<const Itinerary> itineraries() const { return itineraries_; }

  void Compose(const Recipe& recipe, Budget budget);
  absl::Status Route(Selector& selector);
  absl::StatusOr<Proof> Verify() const { return sccl::Verify(calls_, itineraries_); }

 private:
  std::vector<CallExtras> extras_;
  std::vector<Call> calls_;
  std::vector<Itinerary> itineraries_;
};

}  // namespace sccl
