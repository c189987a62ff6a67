#include "sccl/engine/host/plan.h"

#include <algorithm>

#include "sccl/engine/host/pacing.h"

namespace sccl::host {

void Plan::Build(const Schedule& schedule, const Signature& signature, shm::Mesh& mesh) {
  const OperationInfo& info = InfoOf(signature.operation);
  const size_t raw_size = SizeOf(signature.type);
  const size_t final_size = SizeOf(signature.output_type);
  const Kernel copy = FindCopyKernel();
  steps.clear();
  ports.clear();
  ticks = 0;
  scratch_bytes = 0;
  overwrites_what_it_sends = schedule.overwrites_what_it_sends();
  is_short = true;
  size_t output_bytes = 0;
  bool has_received = false;
  bool sends_late = false;

  for (const sccl::Step& step : schedule.steps()) {
    const size_t from_size = step.from == Stage::kRaw ? raw_size : final_size;
    const size_t to_size = step.to == Stage::kRaw ? raw_size : final_size;
    // By the wider type, so that a range is cut at the same elements in every round.
    const size_t chunk = ChunkBytes(mesh, step.count * final_size) / final_size;
    const size_t units_per_element = step.reduces() ? 1 : from_size;
    const bool sends_raw = step.to == Stage::kRaw;
    const bool sends_factor = sends_raw && signature.op == ReduceOp::kPreMulSum;
    Step& bound = steps.emplace_back(Step{
        .kernel = step.reduces()
                      ? FindReduceKernel(signature.type, signature.output_type, signature.op)
                      : copy,
        .signed_count = info.uneven ? step.count : signature.count,
        .length = step.count * units_per_element,
        .chunk_length = chunk * units_per_element,
        .first_tick = step.round * RoundLag(mesh),
        .chunks = step.count <= chunk ? 1 : (step.count + chunk - 1) / chunk,
        .first_port = static_cast<uint32_t>(ports.size()),
        .source_count = static_cast<uint16_t>(step.source_count),
        .destination_count = static_cast<uint16_t>(step.destination_count),
        .source_unit = static_cast<uint8_t>(step.reduces() ? from_size : 1),
        .destination_unit = static_cast<uint8_t>(step.reduces() ? to_size : 1),
        .inline_bytes = static_cast<uint8_t>(sends_factor ? kFactorOffset : shm::kInlineBytes),
        .reduces = step.reduces(),
        .sends_raw = sends_raw,
        .receives = false,
    });

    const auto add_port = [&](const Endpoint& endpoint, size_t size) {
      const bool remote = endpoint.place == Endpoint::Place::kPeer;
      ports.push_back({remote ? &mesh.link(shm::Lane::kCollective, endpoint.peer) : nullptr,
                       endpoint.offset * size, endpoint.peer});
      return remote;
    };
    for (const Endpoint& source : schedule.Sources(step))
      bound.receives |= add_port(source, from_size);
    has_received |= bound.receives;
    for (const Endpoint& destination : schedule.Destinations(step)) {
      if (add_port(destination, to_size)) {
        sends_late |= has_received;
      } else {
        output_bytes += step.count * to_size;
      }
    }

    ticks = std::max(ticks, bound.first_tick + bound.chunks);
    const bool may_be_lent = step.count * from_size > shm::kNeverLentBytes;
    is_short &= bound.chunks == 1 && !may_be_lent;
    if (step.reduces() && may_be_lent && mesh.loans().has_other_processes()) {
      scratch_bytes = std::max(scratch_bytes, step.source_count * chunk * from_size);
    }
  }
  is_one_exchange = is_short && !sends_late;
  bypass_cache = OutgrowsCache(output_bytes);
}

}  // namespace sccl::host
