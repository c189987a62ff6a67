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
  const Position position{options_.rank, options_.selector.cluster().ranks()};
  SCCL_ASSIGN_OR_RETURN(const Footprint footprint, Footprint::Of(call, position));
  std::shared_ptr<Prepared>& slot = SlotOf(call);
  if (!slot || slot->shared) slot = std::make_shared<Prepared>();
  Prepared& prepared = *slot;
  prepared.signature = call.signature;
  prepared.stride = call.stride;
  prepared.has_extras = call.extras != nullptr;
  if (prepared.has_extras) prepared.extras = *call.extras;
  prepared.valid = false;
  prepared.footprint = footprint;
  SCCL_RETURN_IF_ERROR(options_.selector.Route(call, options_.rank, prepared.itinerary));
  if (options_.mesh != nullptr) {
    prepared.plan.Build(prepared.itinerary, call,
                        PartialTypeOf(call.signature, options_.rounds_partials), *options_.mesh);
  }
  prepared.valid = options_.enabled;
  SCCL_INFO(kLogGraph, "rank %d plans %s: %s, %d steps", options_.rank, call.Describe(),
            prepared.itinerary.algorithm, prepared.itinerary.passes[0].schedule.steps().size());
  return &prepared;
}

}  // namespace sccl
