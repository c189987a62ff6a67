// The interpreter on AMD and NVIDIA GPUs. All memory ordering is in GpuThread.

#include <hip/hip_runtime.h>

#include <cstdint>

#include "sccl/engine/gpu/interpreter.h"
#include "sccl/engine/gpu/program.h"

namespace sccl::gpu {
namespace {

struct GpuThread {
  __device__ int block() const { return static_cast<int>(blockIdx.x); }
  __device__ int blocks() const { return static_cast<int>(gridDim.x); }
  __device__ int thread() const { return static_cast<int>(threadIdx.x); }
  __device__ int threads() const { return static_cast<int>(blockDim.x); }

  __device__ static void Store(volatile uint64_t* word, uint64_t value) { *word = value; }

#ifdef __HIP_PLATFORM_AMD__
  // AMD's barrier does not wait for other wavefronts' stores to leave the compute unit, so each
  // wavefront flushes its own.
  __device__ static bool SyncAny(bool value) {
    __threadfence_system();
    return __syncthreads_or(static_cast<int>(value)) != 0;
  }
  __device__ static uint64_t Acquire(const uint64_t* word) {
    return __atomic_load_n(word, __ATOMIC_ACQUIRE);
  }
  __device__ static void Release(uint64_t* word, uint64_t value) {
    __atomic_store_n(word, value, __ATOMIC_RELEASE);
  }
  __device__ static uint64_t Add(uint64_t* word, uint64_t value) {
    return __atomic_fetch_add(word, value, __ATOMIC_ACQ_REL);
  }
  __device__ static void Relax() { __builtin_amdgcn_s_sleep(1); }
#else
  // In PTX's model a release is cumulative over what a barrier ordered before it.
  __device__ static bool SyncAny(bool value) { return __syncthreads_or(value) != 0; }
  __device__ static uint64_t Acquire(const uint64_t* word) {
    uint64_t value;
    asm volatile("ld.acquire.sys.u64 %0, [%1];" : "=l"(value) : "l"(word) : "memory");
    return value;
  }
  __device__ static void Release(uint64_t* word, uint64_t value) {
    asm volatile("st.release.sys.u64 [%0], %1;" : : "l"(word), "l"(value) : "memory");
  }
  __device__ static uint64_t Add(uint64_t* word, uint64_t value) {
    uint64_t old;
    asm volatile("atom.acq_rel.sys.add.u64 %0, [%1], %2;"
                 : "=l"(old)
                 : "l"(word), "l"(value)
                 : "memory");
    return old;
  }
  __device__ static void Relax() {}
#endif
};

// Without this, nvcc gives every thread its own copy of a parameter whose address is taken.
#ifdef __HIP_PLATFORM_AMD__
#define SCCL_GRID_CONSTANT
#else
#define SCCL_GRID_CONSTANT __grid_constant__
#endif

__global__ void __launch_bounds__(kThreadsPerBlock)
    RunProgram(const SCCL_GRID_CONSTANT Program program) {
  __shared__ Operands operands;
  const GpuThread thread;
  Interpreter<GpuThread>(thread, program, operands).Run();
}

[[gnu::constructor]] void Install() {
  installed_kernel = reinterpret_cast<const void*>(&RunProgram);
}

}  // namespace
}  // namespace sccl::gpu
