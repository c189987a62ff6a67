// In a build for host memory the drop-in loads, and says why it can make no communicator.

#include "sccl/compat/gpu.h"
#include "sccl/device/runtime.h"

namespace sccl::compat {

absl::StatusOr<int> CurrentGpu() { return device::GetRuntime().status(); }
bool HasFnuzFloats(int /*gpu*/) { return false; }
const void* DivisionKernel() { return nullptr; }

}  // namespace sccl::compat
