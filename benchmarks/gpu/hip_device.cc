#include <hip/hip_runtime_api.h>

#include <memory>
#include <string_view>
#include <type_traits>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "benchmarks/gpu/device.h"
#include "sccl/core/status.h"

namespace sccl::bench {
namespace {

absl::Status Check(hipError_t error, std::string_view what) {
  if (error == hipSuccess) return absl::OkStatus();
  return absl::UnknownError(absl::StrCat("cannot ", what, ": ", hipGetErrorString(error)));
}

hipStream_t Native(void* stream) { return static_cast<hipStream_t>(stream); }

// On NVIDIA, hipDeviceGetName would need libcuda.so to link. On AMD, hipDeviceProp_t differs
// between ROCm's releases.
absl::Status ReadModel(Device::Census& census) {
#ifdef __HIP_PLATFORM_AMD__
  return Check(hipDeviceGetName(census.model, sizeof(census.model), 0), "name a GPU");
#else
  hipDeviceProp_t properties{};
  SCCL_RETURN_IF_ERROR(Check(hipGetDeviceProperties(&properties, 0), "name a GPU"));
  absl::SNPrintF(census.model, sizeof(census.model), "%s", properties.name);
  return absl::OkStatus();
#endif
}

}  // namespace

absl::StatusOr<Device::Census> Device::Find() {
  Census census{};
  SCCL_RETURN_IF_ERROR(Check(hipGetDeviceCount(&census.count), "find a GPU"));
  SCCL_RETURN_IF_ERROR(ReadModel(census));
  return census;
}

absl::StatusOr<Device> Device::Open(int ordinal) {
  SCCL_RETURN_IF_ERROR(Check(hipSetDevice(ordinal), "select a GPU"));
  hipStream_t stream = nullptr;
  SCCL_RETURN_IF_ERROR(
      Check(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking), "create a stream"));
  return Device(ordinal, stream);
}

absl::StatusOr<void*> Device::Allocate(size_t bytes) const {
  void* memory = nullptr;
  SCCL_RETURN_IF_ERROR(
      Check(hipMalloc(&memory, bytes), absl::StrCat("allocate ", bytes, " bytes of GPU memory")));
  return memory;
}

absl::Status Device::Copy(void* to, const void* from, size_t bytes) const {
  return Check(hipMemcpyAsync(to, from, bytes, hipMemcpyDefault, Native(stream_)), "copy");
}

absl::Status Device::Synchronize() const {
  return Check(hipStreamSynchronize(Native(stream_)), "wait for a stream");
}

absl::StatusOr<Work> Device::Capture(const Work& work) const {
  hipStream_t stream = Native(stream_);
  // Other ranks may be threads of this process, each in a capture of its own.
  SCCL_RETURN_IF_ERROR(
      Check(hipStreamBeginCapture(stream, hipStreamCaptureModeThreadLocal), "begin a capture"));
  absl::Status status = work();
  hipGraph_t graph = nullptr;
  status.Update(Check(hipStreamEndCapture(stream, &graph), "end a capture"));
  SCCL_RETURN_IF_ERROR(status);

  hipGraphExec_t made = nullptr;
  SCCL_RETURN_IF_ERROR(Check(hipGraphInstantiateWithFlags(&made, graph, 0), "instantiate a graph"));
  const std::shared_ptr<std::remove_pointer_t<hipGraphExec_t>> replay(
      made, [graph](hipGraphExec_t done) {
        static_cast<void>(hipGraphExecDestroy(done));
        static_cast<void>(hipGraphDestroy(graph));
      });
  return Work(
      [replay, stream] { return Check(hipGraphLaunch(replay.get(), stream), "launch a graph"); });
}

}  // namespace sccl::bench
