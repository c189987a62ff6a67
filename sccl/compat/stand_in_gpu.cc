#include "sccl/compat/stand_in_gpu.h"

#include "sccl/compat/division.h"
#include "sccl/compat/gpu.h"
#include "sccl/device/stand_in.h"

namespace sccl::compat {

absl::StatusOr<int> CurrentGpu() { return stand_in_current_gpu; }

bool HasFnuzFloats(int gpu) { return gpu == kStandInFnuzGpu; }

const void* DivisionKernel() {
  static constexpr device::StandInKernel kKernel = [](const device::StandInThread& self,
                                                      const void* parameter) {
    Divide(*static_cast<const Division*>(parameter), self.block() * self.threads() + self.thread(),
           static_cast<uint64_t>(self.blocks()) * self.threads());
  };
  return &kKernel;
}

}  // namespace sccl::compat
