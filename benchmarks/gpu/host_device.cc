// Two make-believe GPUs in host memory, on which work runs as it is queued.

#include <cstring>

#include "benchmarks/gpu/device.h"
#include "sccl/api/sccl.h"

namespace sccl::bench {

absl::StatusOr<Device::Census> Device::Find() { return Census{2, "host memory"}; }

absl::StatusOr<Device> Device::Open(int /*ordinal*/) { return Device(SCCL_HOST, nullptr); }

absl::StatusOr<void*> Device::Allocate(size_t bytes) const { return new std::byte[bytes](); }

absl::Status Device::Copy(void* to, const void* from, size_t bytes) const {
  std::memcpy(to, from, bytes);
  return absl::OkStatus();
}

absl::Status Device::Synchronize() const { return absl::OkStatus(); }

absl::StatusOr<Work> Device::Capture(const Work& work) const { return work; }

}  // namespace sccl::bench
