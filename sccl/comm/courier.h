// Posted sends and receives: a group that stays open to later ones, and whose members complete one
// by one. Whichever thread is at hand moves them: the poster, one that helps, or else the
// courier's.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sccl/comm/communicator.h"

namespace sccl {

// Thread-safe. Must never be destroyed, since its thread outstays the last call by a moment.
class Courier {
 public:
  using Done = std::function<void(const absl::Status&)>;

  // The courier is the communicator's one user from `enter` to `leave`, which is while any call is
  // open.
  struct Tenancy {
    std::function<absl::StatusOr<Communicator*>()> enter;
    std::function<void()> leave;
  };

  explicit Courier(Tenancy tenancy) : tenancy_(std::move(tenancy)) {}

  // Unless this refuses the call, `done` is called once, with no lock held, and perhaps before this
  // returns.
  absl::Status Post(const Call& call, Done done);

  // Moves the open calls on this thread, until `ready`, none is left, or another thread has them.
  void Help(absl::FunctionRef<bool()> ready);

 private:
  struct Parcel {
    Request request;
    Done done;
  };
  class Round;

  absl::Status Admit(const Call& call, Parcel& parcel);
  bool Unattended() const { return communicator_ != nullptr && !driving_; }
  // Drives until a call completes or `ready`, and reports those that have. Drops the lock
  // meanwhile.
  void Drive(std::unique_lock<std::mutex>& lock, absl::FunctionRef<bool()> ready);
  void LeaveIfDone();
  absl::Status SummonThread();
  void Patrol();

  const Tenancy tenancy_;
  std::atomic<bool> has_arrivals_ = false;

  std::mutex mutex_;                      // Guards the rest.
  Communicator* communicator_ = nullptr;  // Null while no call is open.
  absl::flat_hash_map<const Call*, std::unique_ptr<Parcel>> open_;
  std::vector<const Call*> arrivals_;  // Open calls that the messenger has yet to be given.
  bool driving_ = false;
  bool patrolling_ = false;
  int idle_naps_ = 0;
};

}  // namespace sccl
