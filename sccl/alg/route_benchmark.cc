// Times Selector::Route, and sizes what it builds.

#include <malloc.h>

#include <algorithm>
#include <ctime>
#include <limits>
#include <set>
#include <string>

#include "absl/strings/str_format.h"
#include "sccl/alg/registry.h"
#include "sccl/alg/test_job.h"

namespace sccl {
namespace {

constexpr Operation kMain[] = {Operation::kAllReduce, Operation::kReduceScatter,
                               Operation::kAllGather, Operation::kBroadcast,
                               Operation::kReduce,    Operation::kAlltoAll};

Call CallOf(Operation operation, uint64_t bytes, int ranks) {
  const uint64_t count = bytes / sizeof(float) / (OnOneVector(operation) ? 1 : ranks);
  return {.signature = {.count = count,
                        .operation = operation,
                        .type = DataType::kFloat32,
                        .output_type = DataType::kFloat32}};
}

// Processor time: the least of five tries, each the mean of `repeats` runs. A try starts with
// a new itinerary and no spare pages in the heap, as a first call does.
double Seconds(int repeats, Itinerary& itinerary, auto run) {
  std::clock_t least = std::numeric_limits<std::clock_t>::max();
  for (int attempt = 0; attempt < 5; ++attempt) {
    itinerary = {};
    malloc_trim(0);
    const std::clock_t start = std::clock();
    for (int i = 0; i < repeats; ++i) run();
    least = std::min(least, std::clock() - start);
  }
  return static_cast<double>(least) / CLOCKS_PER_SEC / repeats;
}

void ReportSmall(std::string_view title, const Cluster& cluster) {
  Selector selector(cluster, {}, {});
  Itinerary itinerary;
  for (const uint64_t bytes : {1 << 10, 16 << 20}) {
    const Call call = CallOf(Operation::kAllReduce, bytes, cluster.ranks());
    const double route =
        Seconds(2000, itinerary, [&] { selector.Route(call, 1, itinerary).IgnoreError(); });
    absl::PrintF("%s, AllReduce of %d bytes: %.2f us (%s)\n", title, bytes, route * 1e6,
                 itinerary.algorithm);
  }
}

// The worst of the main operations and of three ranks.
void ReportLarge(const Cluster& cluster, const std::string& wish) {
  Selector selector(cluster, {}, Asking(wish));
  double seconds = 0;
  size_t bytes = 0, steps = 0, peers = 0;
  for (const Operation operation : kMain) {
    // Its peers are all ranks, under any algorithm.
    if (IsAlltoAll(operation) && wish != "pairwise" && wish != "fullmesh" && wish != "one-shot")
      continue;
    const Call call = CallOf(operation, 300'000'000, cluster.ranks());
    if (!selector.chooser().Choose(call, Asking(wish).algorithms.For(operation)).ok()) continue;
    for (const int rank : {0, cluster.ranks() / 3, cluster.ranks() - 1}) {
      Itinerary itinerary;
      seconds = std::max(seconds, Seconds(1, itinerary, [&] {
                           selector.Route(call, rank, itinerary).IgnoreError();
                         }));
      size_t size = 0;
      std::set<int> others;
      for (const auto& [schedule, repeats] : itinerary.passes) {
        steps = std::max(steps, schedule.steps().size());
        size += schedule.steps().size_bytes() + schedule.endpoints().size_bytes();
        for (const Endpoint& endpoint : schedule.endpoints()) {
          size += schedule.Extents(endpoint).size_bytes();
          if (endpoint.place == Endpoint::Place::kPeer) others.insert(endpoint.peer);
        }
      }
      bytes = std::max(bytes, size);
      peers = std::max(peers, others.size());
    }
  }
  absl::PrintF("%-12s %8.2f %8d %8d %8d\n", wish.empty() ? "automatic" : wish, seconds * 1e3, peers,
               steps, (bytes + 1023) / 1024);
}

}  // namespace
}  // namespace sccl

int main() {
  sccl::ReportSmall("2 ranks, 1 host", sccl::Cluster::OneHost(2));
  sccl::ReportSmall("32 ranks, 8 hosts", sccl::EqualHosts(8, 4));
  const sccl::Cluster cluster = sccl::MakeCluster(std::vector(16, std::vector(128, 8)));
  absl::PrintF("\n16,384 ranks in 16 pods of 128 hosts, 300 MB\n%-12s %8s %8s %8s %8s\n",
               "ALGORITHM", "MS", "PEERS", "STEPS", "KIB");
  sccl::ReportLarge(cluster, "");
  for (const std::string_view name : sccl::AlgorithmNames())
    sccl::ReportLarge(cluster, std::string(name));
}
