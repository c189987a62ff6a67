#include "sccl/compat/group.h"

#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sccl/compat/nccl_api.h"
#include "sccl/debug/log.h"
#include "sccl/os/process.h"

namespace sccl::compat {
namespace {

struct Group {
  int depth = 0;
  std::vector<PendingAverage> averages;
};

}  // namespace

scclResult_t Refuse(std::string_view function, const absl::Status& status) {
  const std::string text = absl::StrCat(function, ": ", status.message());
  if (PerThread<Group>().depth > 0) scclGroupRefuse(text.c_str());
  SCCL_WARN("%s", text);
  if (absl::IsInvalidArgument(status)) return scclInvalidArgument;
  return absl::IsUnknown(status) ? scclUnhandledCudaError : scclInvalidUsage;
}

scclResult_t RefuseAsUnsupported(std::string_view function, std::string_view what) {
  return Refuse(function, absl::UnimplementedError(
                              absl::StrCat("SCCL stands in for NCCL here, and has no ", what)));
}

scclResult_t AfterSum(const PendingAverage& average) {
  if (auto& group = PerThread<Group>(); group.depth > 0) {
    group.averages.push_back(average);
    return scclSuccess;
  }
  const absl::Status status = FinishAverage(average);
  return status.ok() ? scclSuccess : Refuse("ncclAvg", status);
}

}  // namespace sccl::compat

namespace compat = sccl::compat;

scclResult_t ncclGroupStart() {
  ++sccl::PerThread<compat::Group>().depth;
  return scclGroupStart();
}

scclResult_t ncclGroupEnd() {
  auto& group = sccl::PerThread<compat::Group>();
  scclResult_t result = scclGroupEnd();
  if (group.depth > 0) --group.depth;
  if (group.depth > 0) return result;
  const bool queued = result == scclSuccess || result == scclInProgress;
  for (const compat::PendingAverage& average : std::exchange(group.averages, {})) {
    const scclResult_t finished = queued ? compat::AfterSum(average) : scclSuccess;
    if (finished != scclSuccess) result = finished;
  }
  return result;
}

// Still ends the group, and makes none of its calls.
scclResult_t ncclGroupSimulateEnd(void* /*estimate*/) {
  if (sccl::PerThread<compat::Group>().depth > 0) {
    scclGroupRefuse("the group was to be simulated");
    ncclGroupEnd();
  }
  return compat::RefuseAsUnsupported(__func__, "estimate of a group's time");
}

SCCL_PROFILER_TWIN(ncclGroupStart);
SCCL_PROFILER_TWIN(ncclGroupEnd);
SCCL_PROFILER_TWIN(ncclGroupSimulateEnd);
