#include <hip/hip_runtime.h>

#include <cstdint>

#include "sccl/compat/division.h"

namespace sccl::compat {
namespace {

__global__ void RunDivision(const Division division) {
  Divide(division, uint64_t{blockIdx.x} * blockDim.x + threadIdx.x,
         uint64_t{gridDim.x} * blockDim.x);
}

}  // namespace

// Declared in gpu.h, whose other headers are not for a GPU's compiler.
const void* DivisionKernel() { return reinterpret_cast<const void*>(&RunDivision); }

}  // namespace sccl::compat
