#include "sccl/compat/average.h"

#include <algorithm>

#include "sccl/compat/division.h"
#include "sccl/compat/gpu.h"
#include "sccl/core/status.h"
#include "sccl/device/runtime.h"

namespace sccl::compat {
namespace {

constexpr int kThreads = 1024;
constexpr size_t kElementsPerBlock = 4096;
constexpr size_t kMostBlocks = 16;  // Few, as a collective has.

}  // namespace

absl::Status PrepareAverages(int gpu) {
  SCCL_ASSIGN_OR_RETURN(device::Runtime* const runtime, device::GetRuntime());
  SCCL_RETURN_IF_ERROR(device::CheckDevice(*runtime, gpu));
  return runtime->Load(gpu, DivisionKernel(), kThreads).status();
}

absl::Status FinishAverage(const PendingAverage& average) {
  Division division{average.sum, average.count, static_cast<DataType>(average.type), 1};
  int gpu = 0;
  if (scclCommCount(average.comm, &division.divisor) != scclSuccess ||
      scclCommCuDevice(average.comm, &gpu) != scclSuccess) {
    return absl::FailedPreconditionError(scclGetLastError(average.comm));
  }
  SCCL_ASSIGN_OR_RETURN(device::Runtime* const runtime, device::GetRuntime());
  const auto blocks =
      static_cast<int>(std::min(average.count / kElementsPerBlock + 1, kMostBlocks));
  return runtime->Start(gpu, average.stream,
                        {DivisionKernel(), blocks, kThreads, &division, sizeof(division)});
}

}  // namespace sccl::compat
