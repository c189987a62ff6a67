// A collective cut into tiles, each of which travels as soon as its producer has marked it ready.
#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sccl/comm/request.h"

namespace sccl {

class Tiles {
 public:
  static constexpr int kMaxTiles = 65536;

  // Submits `whole`, which must have a host stream, as `count` calls in the order of the tiles.
  static absl::StatusOr<std::shared_ptr<Tiles>> Launch(const Request& whole, int count);

  // Submits `whole` to the kernel engine, as `count` calls that wait for producers
  // on the GPU. `first` has the first of their counters.
  static absl::Status LaunchFused(const Request& whole, int count, gpu::Arrivals first);

  explicit Tiles(int count) : ready_(count) {}

  // Thread-safe.
  absl::Status MarkReady(int tile);

 private:
  // Returns once the tile is ready or the communicator has failed, which a timeout here makes it.
  void Await(int tile, const Communicator& communicator);

  std::mutex mutex_;
  std::condition_variable marked_;
  std::vector<bool> ready_;
};

}  // namespace sccl
