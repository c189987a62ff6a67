#include "sccl/alg/selector.h"

#include "sccl/alg/registry.h"

namespace sccl {

const Algorithm& SelectAlgorithm(const Call& call, int ranks, const Costs& costs,
                                 const Algorithm* preferred) {
  const Operation operation = call.signature.operation;
  if (call.extras != nullptr && !call.extras->algorithm.empty()) {
    preferred = FindAlgorithm(call.extras->algorithm);
  }
  if (preferred != nullptr && preferred->serves(operation)) return *preferred;
  if (ranks <= 2 || !kTwoShot.serves(operation)) return kOneShot;

  // One-shot's busiest rank moves n - 1 vectors, and two-shot's just under two, a round later.
  const auto n = static_cast<double>(ranks);
  const auto bytes = static_cast<double>(call.signature.bytes());
  const double saved_bytes = bytes * (n - 1) * (n - 2) / n;
  // Without a root, a short vector also spares all ranks but one n - 2 messages each way.
  const double saved_messages = call.info().rooted() ? 0 : n - 2;
  const double saved = saved_bytes + saved_messages * static_cast<double>(costs.message_bytes);
  return saved > static_cast<double>(costs.round_bytes) ? kTwoShot : kOneShot;
}

}  // namespace sccl
