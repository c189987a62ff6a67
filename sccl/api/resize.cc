// Shrinking and growing.

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "sccl/api/creation_order.h"
#include "sccl/api/errors.h"
#include "sccl/api/group.h"
#include "sccl/api/handle.h"
#include "sccl/api/sccl.h"
#include "sccl/bootstrap/rendezvous.h"
#include "sccl/comm/grow.h"
#include "sccl/comm/shrink.h"
#include "sccl/comm/split.h"
#include "sccl/core/status.h"

namespace sccl::api {
namespace {

// The parent is only observed, since it may have failed with another thread still inside a call.
scclResult_t Resize(std::string_view where, scclComm_t comm, scclComm_t* newcomm,
                    const scclConfig_t* config, ChildPlan plan) {
  const auto keyed = [plan](const std::shared_ptr<Communicator>& parent) {
    absl::StatusOr<Order> order = plan(parent);
    if (order.ok())
      order->key = absl::StrCat(parent->position().rank, " resizes ", parent->wiring().id);
    return order;
  };
  if (comm == nullptr) return ReportCallError(where, comm, NullArgument("comm"));
  return CreateFromParent(where, comm, comm->Observe(), newcomm, config, keyed);
}

}  // namespace
}  // namespace sccl::api

namespace api = sccl::api;

scclResult_t scclCommShrink(scclComm_t comm, const int* excludeRanksList, int excludeRanksCount,
                            scclComm_t* newcomm, const scclConfig_t* config, int shrinkFlags) {
  const auto plan =
      [&](const std::shared_ptr<sccl::Communicator>& parent) -> absl::StatusOr<api::Order> {
    const auto [self, ranks] = parent->position();
    if ((shrinkFlags & ~(SCCL_SHRINK_ABORT | SCCL_SHRINK_SURVIVORS)) != 0) {
      return api::BadArgument("shrinkFlags", shrinkFlags,
                              "SCCL_SHRINK_ABORT, SCCL_SHRINK_SURVIVORS, both or 0");
    }
    if (excludeRanksCount < 0 || excludeRanksCount >= ranks) {
      return api::BadArgument("excludeRanksCount", excludeRanksCount,
                              absl::StrCat("0 to ", ranks - 1));
    }
    if (excludeRanksList == nullptr && excludeRanksCount != 0)
      return api::NullArgument("excludeRanksList");
    const std::vector excluded(excludeRanksList, excludeRanksList + excludeRanksCount);
    SCCL_RETURN_IF_ERROR(sccl::CheckRankList("excludeRanksList", excluded, ranks));
    if ((shrinkFlags & SCCL_SHRINK_ABORT) != 0) parent->Abort();
    if (std::ranges::find(excluded, self) != excluded.end()) return api::Order{};
    const bool of_survivors = (shrinkFlags & SCCL_SHRINK_SURVIVORS) != 0;
    return api::Order{[=](sccl::Blueprint child) {
      return of_survivors ? sccl::ShrinkToSurvivors(*parent, excluded, child)
                          : sccl::Shrink(*parent, excluded, std::move(child));
    }};
  };
  return api::Resize(__func__, comm, newcomm, config, plan);
}

scclResult_t scclCommGrow(scclComm_t comm, int nranks, const scclUniqueId* uniqueId,
                          scclComm_t* newcomm, const scclConfig_t* config) {
  const auto plan =
      [&](const std::shared_ptr<sccl::Communicator>& parent) -> absl::StatusOr<api::Order> {
    if (nranks <= parent->position().size || nranks > sccl::kMaxRanks) {
      return api::BadArgument("nranks", nranks,
                              absl::StrCat(parent->position().size + 1, " to ", sccl::kMaxRanks));
    }
    std::optional<sccl::UniqueId> id;
    if (uniqueId != nullptr) {
      id = sccl::UniqueId::Decode({uniqueId->internal, sizeof(uniqueId->internal)});
      if (!id)
        return api::BadArgument("uniqueId", "not an id", "null, or what scclGetUniqueId gave");
    }
    return api::Order{
        [=](sccl::Blueprint child) { return sccl::Grow(*parent, nranks, id, std::move(child)); }};
  };
  return api::Resize(__func__, comm, newcomm, config, plan);
}
