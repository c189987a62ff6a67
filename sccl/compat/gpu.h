// What the drop-in needs of a GPU beyond device::Runtime. A binary links one definition of these.
#pragma once

#include "absl/status/statusor.h"

namespace sccl::compat {

// The calling thread's.
absl::StatusOr<int> CurrentGpu();

// Whether the GPU's own 8-bit floats are the FNUZ ones, as on AMD's MI300.
bool HasFnuzFloats(int gpu);

// The kernel that runs a Division.
const void* DivisionKernel();

}  // namespace sccl::compat
