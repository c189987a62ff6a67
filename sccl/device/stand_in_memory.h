#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace sccl::device {

// The stand-in's allocations in one process. Thread-safe.
class StandInMemory {
 public:
  enum class Kind { kDevice, kShared, kImported, kPinned, kSignal };

  struct Allocation {
    bool on_device() const { return kind <= Kind::kImported; }

    std::byte* data;
    size_t bytes;
    Kind kind;
    int device;
    int fd = -1;  // Behind shared memory.
  };

  // Filled with a pattern, since no runtime clears what it gives.
  absl::StatusOr<void*> Allocate(int device, size_t bytes, Kind kind);
  absl::Status Release(const Allocation& allocation);
  // The allocation that `address` is in.
  std::optional<Allocation> Find(const void* address);

  absl::StatusOr<std::string> Export(const void* memory);
  absl::StatusOr<Allocation> Import(const std::string& handle);

 private:
  Allocation Keep(const Allocation& allocation);

  std::mutex mutex_;
  std::map<const std::byte*, Allocation> allocations_;
};

}  // namespace sccl::device
