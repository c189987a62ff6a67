#include "sccl/comm/plan_cache.h"

#include "sccl/core/status.h"
#include "sccl/debug/log.h"

namespace sccl {

bool Prepared::FitsExtras(const CallExtras& other) const {
  return has_extras && extras.input_blocks == other.input_blocks &&
         extras.output_blocks == other.output_blocks && extras.algorithm == other.algorithm;
}

absl::StatusOr<std::shared_ptr<const Prepared>> PlanCache::Share(const Call& call) {
  SCCL_RETURN_IF_ERROR(Get(call).status());
  const std::shared_ptr<Prepared>& slot = SlotOf(call);
  if (!slot->shared) slot->shared = true;
  return slot;
}

absl::StatusOr<const Prepared*> PlanCache::Build(const Call& call) {
  SCCL_ASSIGN_OR_RETURN(const Footprint footprint, Footprint::Of(call, options_.position));
  std::shared_ptr<Prepared>& slot = SlotOf(call);
  if (!slot || slot->shared) slot = std::make_shared<Prepared>();
  Prepared& prepared = *slot;
  prepared.signature = call.signature;
  prepared.stride = call.stride;
  prepared.has_extras = call.extras != nullptr;
  if (prepared.has_extras) prepared.extras = *call.extras;
  prepared.valid = options_.enabled;
  prepared.footprint = footprint;
  prepared.algorithm =
      &SelectAlgorithm(call, options_.position.size, options_.costs, options_.preferred);
  prepared.schedule.Clear();
  prepared.algorithm->build(call, options_.position, prepared.schedule);
  if (options_.mesh != nullptr) {
    prepared.plan.Build(prepared.schedule, call.signature, *options_.mesh);
  }
  SCCL_INFO(kLogGraph, "rank %d plans %s: %s, %d steps", options_.position.rank, call.Describe(),
            prepared.algorithm->name, prepared.schedule.steps().size());
  return &prepared;
}

}  // namespace sccl
