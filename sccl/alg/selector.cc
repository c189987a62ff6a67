#include "sccl/alg/selector.h"

#include <utility>

#include "sccl/alg/registry.h"

namespace sccl {
namespace {

// Whether two-shot beats one-shot among ranks that share memory.
bool SecondRoundPays(const Call& call, int ranks, const Media& media) {
  // The bytes that could have moved in the time of one more round, and of one more message. A round
  // is a trip between cores, a context switch, or a GPU-wide exchange of flags.
  double round_bytes = media.crowded ? 32 << 10 : 4 << 10;
  double message_bytes = media.crowded ? 1 << 10 : 256;
  if (media.within_hosts == Medium::kGpuMemory) {
    round_bytes = 512 << 10;
    message_bytes = 0;
  }
  // One-shot's busiest rank moves n - 1 vectors, and two-shot's just under two, a round later.
  const auto n = static_cast<double>(ranks);
  const auto bytes = static_cast<double>(call.signature.bytes());
  const double saved_bytes = bytes * (n - 1) * (n - 2) / n;
  // Without a root, a short vector also spares all ranks but one n - 2 messages each way.
  const double saved_messages = call.info().rooted() ? 0 : n - 2;
  return ranks > 2 && saved_bytes + saved_messages * message_bytes > round_bytes;
}

}  // namespace

Selector::Selector(Cluster cluster, const Media& media, const Settings& /*settings*/)
    : cluster_(std::move(cluster)), media_(media) {}

absl::Status Selector::Route(const Call& call, int rank, Itinerary& itinerary) {
  const Algorithm* algorithm =
      call.extras != nullptr ? FindAlgorithm(call.extras->algorithm) : nullptr;
  if (algorithm == nullptr) {
    const bool pays = kTwoShot.serves(call.signature.operation) &&
                      SecondRoundPays(call, cluster_.ranks(), media_);
    algorithm = pays ? &kTwoShot : &kOneShot;
  }
  itinerary.algorithm = algorithm->name;
  itinerary.direct = true;
  itinerary.rounds = 3;
  itinerary.passes.resize(1);
  itinerary.passes[0].schedule.Clear();
  algorithm->build(call, {rank, cluster_.ranks()}, itinerary.passes[0].schedule);
  return absl::OkStatus();
}

}  // namespace sccl
