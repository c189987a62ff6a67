// How the host engine waits: it polls, then gives way, then sleeps.
#pragma once

#include <span>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "sccl/core/call.h"
#include "sccl/transport/shm/mesh.h"

namespace sccl::host {

enum class Progress {
  kBlocked,
  kMoved,  // Did something before it blocked.
  kDone,
  kFailed,  // The board holds the cause.
};

// What blocked work waits for.
struct Blocker {
  int peer = kAnySource;
  const Call* transfer = nullptr;  // The send or receive that waits, if it is one.
  uint32_t stage = 0;  // How far into its collective it is, on a scale that all ranks share.
};

// Work on one communicator that advances without ever blocking.
class Activity {
 public:
  explicit Activity(shm::Mesh& mesh) : mesh_(mesh) {}
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
  virtual ~Activity() = default;

  virtual Progress Advance() = 0;
  // Valid after Advance has returned kBlocked.
  virtual Blocker blocker() const = 0;
  // Forgets all unfinished work, once the communicator has failed.
  virtual void Abandon() {}

  shm::Mesh& mesh() const { return mesh_; }

 private:
  shm::Mesh& mesh_;
};

// Advances the activities together until each is done or its communicator has failed, and returns
// the first failure. The control thread ends a wait that lasts too long. Reorders `activities`.
absl::Status Drive(std::span<Activity*> activities);

// Drives a wait for the blocker's peer to make `ready` true. False if the communicator fails first.
bool Await(shm::Mesh& mesh, const Blocker& blocker, absl::FunctionRef<bool()> ready);

}  // namespace sccl::host
