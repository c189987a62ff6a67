#include <hip/hip_runtime.h>

#include "sccl/probe/gpu/scan.h"

namespace sccl::probe {
namespace {

struct GpuThread {
  __device__ int block() const { return static_cast<int>(blockIdx.x); }
  __device__ int blocks() const { return static_cast<int>(gridDim.x); }
  __device__ int thread() const { return static_cast<int>(threadIdx.x); }
  __device__ int threads() const { return static_cast<int>(blockDim.x); }
  __device__ void Sync() const { __syncthreads(); }
};

__global__ void __launch_bounds__(kScanThreads) ScanBuffer(const Scan scan) {
  __shared__ Summary shared[kScanThreads];
  RunScan(GpuThread(), scan, shared);
}

[[gnu::constructor]] void Install() { scan_kernel = reinterpret_cast<const void*>(&ScanBuffer); }

}  // namespace
}  // namespace sccl::probe
