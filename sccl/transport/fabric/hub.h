// A rank's rails, and the channels that share them.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sccl/transport/fabric/channel.h"
#include "sccl/transport/fabric/rail.h"

namespace sccl::fabric {

// Keeps every channel until the rails are closed, so that a late write always finds its memory.
class Hub {
 public:
  Hub(std::vector<std::unique_ptr<Rail>> rails, Channel::Retry retry);
  ~Hub();

  std::span<const std::unique_ptr<Rail>> rails() const { return rails_; }

  // Sends a message to itself on each rail: some providers offer writes that they then refuse.
  // Call before the hub is shared.
  absl::Status TestRails();

  // Guards what follows, and the channels.
  std::mutex& mutex() { return mutex_; }

  absl::StatusOr<Channel*> AddChannel(size_t capacity);

  // Takes in all completions. An error fails every channel.
  void Poll();

 private:
  std::mutex mutex_;
  std::vector<std::unique_ptr<Rail>> rails_;
  const Channel::Retry retry_;
  std::vector<std::unique_ptr<Channel>> channels_;
};

}  // namespace sccl::fabric
