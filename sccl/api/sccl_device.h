/* What a HIP or CUDA kernel calls to drive scclPlanLaunchFused. Include the vendor's runtime header
 * first. To a compiler of host code alone, this file is empty. */
#ifndef SCCL_DEVICE_H_
#define SCCL_DEVICE_H_

#include <stdint.h>

#if defined(__HIP__) || defined(__CUDACC__)

/* Says that this block has written its part of tile `tile`, which counts as one arrival. All the
 * block's threads must call it together. */
__device__ inline void scclTileArrive(uint64_t* counters, int tile) {
  __threadfence_system();
  __syncthreads();
  if (threadIdx.x != 0 || threadIdx.y != 0 || threadIdx.z != 0) return;
  __threadfence_system();
  atomicAdd_system(reinterpret_cast<unsigned long long*>(counters + tile), 1ULL);
}

#endif

#endif /* SCCL_DEVICE_H_ */
