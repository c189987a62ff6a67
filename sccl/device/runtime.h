// The GPU runtime behind one small interface, with no vendor header.
#pragma once

#include <cstddef>
#include <memory>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace sccl::device {

enum class Vendor { kAmd, kNvidia };

// A hipStream_t or cudaStream_t. Null is the device's default stream.
using Stream = void*;

// Marks a point in a stream.
using Event = void*;

// A kernel whose only parameter is one struct, passed by value.
struct Launch {
  const void* kernel;
  int blocks;
  int threads;
  const void* parameter;
  size_t parameter_bytes;
};

// Every call names its device and leaves the thread's current device as it was. Thread-safe.
class Runtime {
 public:
  virtual ~Runtime() = default;

  virtual Vendor vendor() const = 0;
  virtual absl::StatusOr<int> DeviceCount() = 0;

  // Device memory. `shared` memory stays coherent while kernels on other devices access it.
  virtual absl::StatusOr<void*> Allocate(int device, size_t bytes, bool shared) = 0;
  // Host memory that the host and running kernels can both read and write, at one address.
  virtual absl::StatusOr<void*> AllocatePinned(int device, size_t bytes) = 0;
  virtual absl::Status Free(void* memory) = 0;
  virtual absl::Status FreePinned(void* memory) = 0;

  // Both return once the bytes are in place.
  virtual absl::Status Copy(int device, void* to, const void* from, size_t bytes) = 0;
  virtual absl::Status Zero(int device, void* memory, size_t bytes) = 0;

  // Whether kernels on `device` can access `memory`.
  virtual bool Reaches(int device, const void* memory) = 0;
  virtual absl::Status EnablePeerAccess(int device, int peer) = 0;

  virtual absl::StatusOr<Stream> CreateStream(int device) = 0;
  virtual absl::Status Synchronize(int device, Stream stream) = 0;
  virtual absl::Status DestroyStream(Stream stream) = 0;

  virtual absl::StatusOr<Event> CreateEvent(int device) = 0;
  virtual absl::Status Record(int device, Event event, Stream stream) = 0;
  // Makes later work on `stream` wait for `event`.
  virtual absl::Status Await(int device, Stream stream, Event event) = 0;
  virtual absl::Status SynchronizeEvent(Event event) = 0;
  virtual absl::Status DestroyEvent(Event event) = 0;

  // Loads `kernel` now, and returns how many blocks of `threads` threads fit the device at once.
  virtual absl::StatusOr<int> Load(int device, const void* kernel, int threads) = 0;
  virtual absl::Status Start(int device, Stream stream, const Launch& launch) = 0;
};

// The runtime that this binary was built with. Fails, naming the build flag, if it has none.
absl::StatusOr<Runtime*> GetRuntime();

// Fails unless `device` is the ordinal of a GPU.
absl::Status CheckDevice(Runtime& runtime, int device);

// Called before main by the one backend that is linked in.
void InstallRuntime(std::unique_ptr<Runtime> runtime);

}  // namespace sccl::device
