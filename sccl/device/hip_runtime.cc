// The runtime on HIP, which is a thin layer over CUDA when built for NVIDIA.

#include <hip/hip_runtime_api.h>

#include <cstdint>
#include <memory>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "sccl/core/status.h"
#include "sccl/device/runtime.h"

namespace sccl::device {
namespace {

absl::Status Check(hipError_t error, std::string_view what) {
  if (error == hipSuccess) return absl::OkStatus();
  static_cast<void>(hipGetLastError());  // So that the program's own checks do not find it.
  return absl::UnknownError(absl::StrCat("cannot ", what, ": ", hipGetErrorString(error)));
}

// Runs `call`, which returns a hipError_t, with `device` current.
template <class Call>
absl::Status On(int device, std::string_view what, Call call) {
  int before = 0;
  SCCL_RETURN_IF_ERROR(Check(hipGetDevice(&before), "find the current GPU"));
  if (before == device) return Check(call(), what);
  SCCL_RETURN_IF_ERROR(Check(hipSetDevice(device), "select a GPU"));
  absl::Status status = Check(call(), what);
  status.Update(Check(hipSetDevice(before), "select a GPU"));
  return status;
}

// As On, for a call that produces a T through a pointer.
template <class T, class Call>
absl::StatusOr<T> Make(int device, std::string_view what, Call call) {
  T result{};
  SCCL_RETURN_IF_ERROR(On(device, what, [&] { return call(&result); }));
  return result;
}

hipError_t AfterDefaultStream(hipError_t queued) {
  return queued != hipSuccess ? queued : hipStreamSynchronize(nullptr);
}

hipStream_t Native(Stream stream) { return static_cast<hipStream_t>(stream); }
hipEvent_t NativeEvent(Event event) { return static_cast<hipEvent_t>(event); }

class HipRuntime final : public Runtime {
 public:
#ifdef __HIP_PLATFORM_AMD__
  Vendor vendor() const override { return Vendor::kAmd; }

  absl::StatusOr<void*> Allocate(int device, size_t bytes, bool shared) override {
    // Ordinary AMD memory is coherent between devices only at the ends of a kernel.
    const unsigned flags = shared ? hipDeviceMallocFinegrained : hipDeviceMallocDefault;
    return Make<void*>(device, "allocate GPU memory",
                       [&](void** memory) { return hipExtMallocWithFlags(memory, bytes, flags); });
  }
#else
  Vendor vendor() const override { return Vendor::kNvidia; }

  absl::StatusOr<void*> Allocate(int device, size_t bytes, bool /*shared*/) override {
    return Make<void*>(device, "allocate GPU memory",
                       [&](void** memory) { return hipMalloc(memory, bytes); });
  }
#endif

  absl::StatusOr<int> DeviceCount() override {
    int count = 0;
    SCCL_RETURN_IF_ERROR(Check(hipGetDeviceCount(&count), "find a GPU"));
    return count;
  }

  absl::StatusOr<void*> AllocatePinned(int device, size_t bytes) override {
    return Make<void*>(device, "allocate pinned memory", [&](void** memory) {
      return hipHostMalloc(memory, bytes,
                           hipHostMallocPortable | hipHostMallocMapped | hipHostMallocCoherent);
    });
  }

  absl::Status Free(void* memory) override { return Check(hipFree(memory), "free GPU memory"); }

  absl::Status FreePinned(void* memory) override {
    return Check(hipHostFree(memory), "free pinned memory");
  }

  absl::Status Copy(int device, void* to, const void* from, size_t bytes) override {
    return On(device, "copy",
              [&] { return AfterDefaultStream(hipMemcpy(to, from, bytes, hipMemcpyDefault)); });
  }

  absl::Status Zero(int device, void* memory, size_t bytes) override {
    return On(device, "clear GPU memory",
              [&] { return AfterDefaultStream(hipMemset(memory, 0, bytes)); });
  }

  bool Reaches(int device, const void* memory) override {
    const auto attributes = Make<hipPointerAttribute_t>(
        device, "look up a pointer",
        [&](hipPointerAttribute_t* result) { return hipPointerGetAttributes(result, memory); });
    return attributes.ok() && attributes->devicePointer != nullptr;
  }

  absl::Status EnablePeerAccess(int device, int peer) override {
    return On(device, absl::StrCat("let GPU ", device, " access GPU ", peer), [&] {
      const hipError_t error = hipDeviceEnablePeerAccess(peer, 0);
      if (error != hipErrorPeerAccessAlreadyEnabled) return error;
      static_cast<void>(hipGetLastError());
      return hipSuccess;
    });
  }

  absl::StatusOr<Stream> CreateStream(int device) override {
    return Make<hipStream_t>(device, "create a stream", [](hipStream_t* stream) {
      return hipStreamCreateWithFlags(stream, hipStreamNonBlocking);
    });
  }

  absl::Status Synchronize(int device, Stream stream) override {
    return On(device, "wait for a stream", [&] { return hipStreamSynchronize(Native(stream)); });
  }

  absl::Status DestroyStream(Stream stream) override {
    return Check(hipStreamDestroy(Native(stream)), "destroy a stream");
  }

  absl::StatusOr<Event> CreateEvent(int device) override {
    return Make<hipEvent_t>(device, "create an event", [](hipEvent_t* event) {
      return hipEventCreateWithFlags(event, hipEventDisableTiming);
    });
  }

  absl::Status Record(int device, Event event, Stream stream) override {
    return On(device, "record an event",
              [&] { return hipEventRecord(NativeEvent(event), Native(stream)); });
  }

  absl::Status Await(int device, Stream stream, Event event) override {
    return On(device, "order two streams",
              [&] { return hipStreamWaitEvent(Native(stream), NativeEvent(event), 0); });
  }

  absl::Status SynchronizeEvent(Event event) override {
    return Check(hipEventSynchronize(NativeEvent(event)), "wait for an event");
  }

  absl::Status DestroyEvent(Event event) override {
    return Check(hipEventDestroy(NativeEvent(event)), "destroy an event");
  }

  absl::StatusOr<int> Load(int device, const void* kernel, int threads) override {
    const auto attributes = [&](hipFuncAttributes* result) {
      return hipFuncGetAttributes(result, kernel);
    };
    SCCL_RETURN_IF_ERROR(
        Make<hipFuncAttributes>(device, "load SCCL's kernel", attributes).status());
    SCCL_ASSIGN_OR_RETURN(const int per_unit, Make<int>(device, "size a grid", [&](int* blocks) {
                            return hipOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel,
                                                                                threads, 0);
                          }));
    SCCL_ASSIGN_OR_RETURN(const int units, Make<int>(device, "size a grid", [&](int* count) {
                            return hipDeviceGetAttribute(
                                count, hipDeviceAttributeMultiprocessorCount, device);
                          }));
    return per_unit * units;
  }

  absl::Status Start(int device, Stream stream, const Launch& launch) override {
    void* parameter = const_cast<void*>(launch.parameter);
    return On(device, "launch a kernel", [&] {
      return hipLaunchKernel(launch.kernel, dim3(launch.blocks), dim3(launch.threads), &parameter,
                             0, Native(stream));
    });
  }
};

[[maybe_unused]] const bool kInstalled = (InstallRuntime(std::make_unique<HipRuntime>()), true);

}  // namespace
}  // namespace sccl::device
