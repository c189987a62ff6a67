// What the benchmark needs of a GPU. hip_device.cc provides it, and host_device.cc stands in for it
// in the test. Nothing here goes through SCCL, so that every library meets the same runtime calls.
#pragma once

#include <cstddef>
#include <functional>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace sccl::bench {

// Queues work on the calling rank's stream.
using Work = std::function<absl::Status()>;

// A rank's GPU and stream. What it allocates lasts as long as the process.
class Device {
 public:
  struct Census {
    int count;
    char model[256];  // Of the first.
  };

  // Starts the GPU runtime, which a process that is yet to fork must not do.
  static absl::StatusOr<Census> Find();

  // Makes the GPU current on this thread, which alone may use the result.
  static absl::StatusOr<Device> Open(int ordinal);

  // As SCCL's calls take them.
  int ordinal() const { return ordinal_; }
  void* stream() const { return stream_; }

  absl::StatusOr<void*> Allocate(size_t bytes) const;
  // Queues a copy. Either side may be host memory.
  absl::Status Copy(void* to, const void* from, size_t bytes) const;
  absl::Status Synchronize() const;
  // Records `work` as a graph, and returns its replay.
  absl::StatusOr<Work> Capture(const Work& work) const;

 private:
  Device(int ordinal, void* stream) : ordinal_(ordinal), stream_(stream) {}

  int ordinal_;
  void* stream_;
};

}  // namespace sccl::bench
