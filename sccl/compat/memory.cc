// Allocating and registering buffers.

#include "sccl/compat/gpu.h"
#include "sccl/compat/group.h"
#include "sccl/compat/nccl_api.h"

scclResult_t ncclMemAlloc(void** memory, size_t bytes) {
  const absl::StatusOr<int> gpu = sccl::compat::CurrentGpu();
  return gpu.ok() ? scclMemAlloc(memory, bytes, *gpu)
                  : sccl::compat::Refuse(__func__, gpu.status());
}

scclResult_t ncclMemFree(void* memory) { return scclMemFree(memory); }

scclResult_t ncclCommRegister(scclComm_t comm, void* buffer, size_t bytes, void** handle) {
  return scclCommRegister(comm, buffer, bytes, handle);
}

scclResult_t ncclCommDeregister(scclComm_t comm, void* handle) {
  return scclCommDeregister(comm, handle);
}

// To collectives, a window is a registered buffer. Its other uses are refused.
scclResult_t ncclCommWindowRegister(scclComm_t comm, void* buffer, size_t bytes, void** window,
                                    int /*flags*/) {
  return scclCommRegister(comm, buffer, bytes, window);
}

scclResult_t ncclCommWindowDeregister(scclComm_t comm, void* window) {
  return scclCommDeregister(comm, window);
}

SCCL_PROFILER_TWIN(ncclMemAlloc);
SCCL_PROFILER_TWIN(ncclMemFree);
SCCL_PROFILER_TWIN(ncclCommRegister);
SCCL_PROFILER_TWIN(ncclCommDeregister);
SCCL_PROFILER_TWIN(ncclCommWindowRegister);
SCCL_PROFILER_TWIN(ncclCommWindowDeregister);
