#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "sccl/device/runtime.h"
#include "sccl/engine/gpu/program.h"

namespace sccl::gpu {

// One rank's memory on and beside its GPU. Peers' kernels write into it until they end, so all the
// ranks share the ownership of all the stations.
struct Station {
  // Allocates, clears and loads all that a call needs: doing so later, while a peer's kernel
  // waits, could deadlock. `key` is unique to the rank.
  static absl::StatusOr<std::shared_ptr<Station>> Create(uint64_t key, int device, int ranks,
                                                         size_t staging_bytes);

  // The station that another thread of this process has created.
  static absl::StatusOr<std::shared_ptr<Station>> Find(uint64_t key);

  device::Runtime* runtime;
  int device;
  int resident_blocks;  // Of SCCL's kernel, on this device.
  uint32_t slot_bytes;
  std::shared_ptr<Inbox> inbox;
  std::shared_ptr<Window> window;
};

}  // namespace sccl::gpu
