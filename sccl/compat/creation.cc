// Making communicators.

#include <string_view>

#include "sccl/compat/average.h"
#include "sccl/compat/config.h"
#include "sccl/compat/gpu.h"
#include "sccl/compat/group.h"
#include "sccl/compat/nccl_api.h"
#include "sccl/compat/variables.h"
#include "sccl/debug/variables.h"

namespace sccl::compat {
namespace {

[[gnu::constructor]] void DeriveVariables() { variable_fallback = DerivedVariable; }

scclResult_t Join(std::string_view function, scclComm_t* comm, int ranks, const scclUniqueId& id,
                  int rank, absl::StatusOr<Config> config) {
  if (comm != nullptr) *comm = nullptr;
  AdoptVariables(/*announces=*/rank == 0);
  const absl::StatusOr<int> gpu = CurrentGpu();
  absl::Status status = config.status();
  status.Update(gpu.ok() ? PrepareAverages(*gpu) : gpu.status());
  if (!status.ok()) return Refuse(function, status);
  return scclCommInitRankConfig(comm, ranks, id, rank, config->Get(), *gpu);
}

// Has `make` create a child, given SCCL's configuration. A null one keeps the parent's.
template <class Make>
scclResult_t MakeChild(std::string_view function, const ncclConfig* given, Make make) {
  if (given == nullptr) return make(nullptr);
  absl::StatusOr<Config> config = Config::From(given);
  return config.ok() ? make(config->Get()) : Refuse(function, config.status());
}

}  // namespace
}  // namespace sccl::compat

namespace compat = sccl::compat;

// Under NCCL_COMM_ID every rank may make an id of its own, so they are all the same: zeros.
scclResult_t ncclGetUniqueId(scclUniqueId* id) {
  if (id == nullptr || !compat::DerivedVariable("SCCL_COMM_ID")) return scclGetUniqueId(id);
  *id = {};
  return scclSuccess;
}

scclResult_t ncclCommGetUniqueId(scclComm_t /*comm*/, scclUniqueId* id) {
  return scclGetUniqueId(id);
}

// Its callers do not poll, so it blocks whatever NCCL_COMM_BLOCKING says.
scclResult_t ncclCommInitRank(scclComm_t* comm, int ranks, scclUniqueId id, int rank) {
  return compat::Join(__func__, comm, ranks, id, rank, compat::Config());
}

scclResult_t ncclCommInitRankConfig(scclComm_t* comm, int ranks, scclUniqueId id, int rank,
                                    const ncclConfig* config) {
  return compat::Join(__func__, comm, ranks, id, rank, compat::Config::From(config));
}

scclResult_t ncclCommInitRankScalable(scclComm_t* comm, int ranks, int rank, int id_count,
                                      const scclUniqueId* ids, const ncclConfig* config) {
  if (ids == nullptr || id_count < 1) {
    return compat::Refuse(__func__, absl::InvalidArgumentError("commIds holds no id"));
  }
  return compat::Join(__func__, comm, ranks, ids[0], rank, compat::Config::From(config));
}

scclResult_t ncclCommInitAll(scclComm_t* comms, int ranks, const int* devices) {
  compat::AdoptVariables(/*announces=*/true);
  for (int rank = 0; rank < ranks; ++rank) {
    const absl::Status status = compat::PrepareAverages(devices != nullptr ? devices[rank] : rank);
    if (!status.ok()) return compat::Refuse(__func__, status);
  }
  return scclCommInitAll(comms, ranks, devices);
}

scclResult_t ncclCommSplit(scclComm_t comm, int color, int key, scclComm_t* child,
                           const ncclConfig* config) {
  return compat::MakeChild(__func__, config, [&](const scclConfig_t* ours) {
    return scclCommSplit(comm, color, key, child, ours);
  });
}

scclResult_t ncclCommShrink(scclComm_t comm, const int* excluded, int excluded_count,
                            scclComm_t* child, const ncclConfig* config, int flags) {
  return compat::MakeChild(__func__, config, [&](const scclConfig_t* ours) {
    return scclCommShrink(comm, excluded, excluded_count, child, ours, flags);
  });
}

// A newcomer has no `comm`.
scclResult_t ncclCommGrow(scclComm_t comm, int ranks, const scclUniqueId* id, int rank,
                          scclComm_t* child, const ncclConfig* config) {
  if (comm != nullptr) {
    return compat::MakeChild(__func__, config, [&](const scclConfig_t* ours) {
      return scclCommGrow(comm, ranks, id, child, ours);
    });
  }
  if (id == nullptr) {
    return compat::Refuse(__func__, absl::InvalidArgumentError("comm and uniqueId are both null"));
  }
  return compat::Join(__func__, child, ranks, *id, rank, compat::Config::From(config));
}

SCCL_PROFILER_TWIN(ncclGetUniqueId);
SCCL_PROFILER_TWIN(ncclCommGetUniqueId);
SCCL_PROFILER_TWIN(ncclCommInitRank);
SCCL_PROFILER_TWIN(ncclCommInitRankConfig);
SCCL_PROFILER_TWIN(ncclCommInitRankScalable);
SCCL_PROFILER_TWIN(ncclCommInitAll);
SCCL_PROFILER_TWIN(ncclCommSplit);
SCCL_PROFILER_TWIN(ncclCommShrink);
SCCL_PROFILER_TWIN(ncclCommGrow);
