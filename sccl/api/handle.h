// What an scclComm_t points to. Handles are never freed, and are reused only long after they were
// destroyed, so a stale or contested one gives an error and not a crash.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sccl/api/sccl.h"
#include "sccl/comm/communicator.h"
#include "sccl/comm/courier.h"
#include "sccl/os/process.h"

struct scclComm {
 public:
  // Makes a communicator, or null for a rank that is not in it. Its argument is the interruption.
  using Creator = std::function<absl::StatusOr<std::shared_ptr<sccl::Communicator>>(
      std::function<absl::Status()>)>;

  // A pre-multiplied sum.
  struct Factor {
    sccl::DataType type;
    uint64_t value;
    const std::byte* address;
  };

  // A handle in the state of being created. Follow with Create or CreateInBackground.
  static scclComm* New();

  void Create(const Creator& creator);
  void CreateInBackground(Creator creator);
  void InterruptCreation() { interrupted_ = true; }
  // Waits for creation to end, and says how it went.
  absl::Status AwaitCreation();

  // Makes this thread the handle's one user, if the handle is ready and free.
  bool TryUse() {
    State idle = State::kIdle;
    return fork_depth_ == sccl::ForkDepth() && state_.compare_exchange_strong(idle, State::kInUse);
  }
  void EndUse() {
    state_.store(State::kIdle, std::memory_order_release);
    if (aborted_.load(std::memory_order_relaxed)) [[unlikely]] {
      TryRetire();
    }
  }
  // Why TryUse fails.
  absl::Status Refusal() const;

  // Counts the communicators that this handle has been. One who keeps the handle past a call keeps
  // this too, and passes it to these.
  uint64_t life() const { return life_.load(std::memory_order_relaxed); }
  bool TryUse(uint64_t life) { return life == this->life() && TryUse(); }
  absl::Status Refusal(uint64_t life) const;

  // For the handle's user.
  sccl::Communicator& communicator() const { return *communicator_; }
  absl::flat_hash_map<int, Factor>& factors() { return factors_; }
  // Takes over the handle of a split that leaves this rank out, and that runs in the background.
  void Adopt(scclComm* errand);
  sccl::CallExtras& spare_extras() { return spare_extras_; }

  // For any thread.
  absl::StatusOr<std::shared_ptr<sccl::Communicator>> Observe() const;
  bool creating() const { return state_.load() == State::kCreating; }
  // Whether creation has ended with no communicator.
  bool created_empty() const { return !inherited() && state_.load() == State::kEmpty; }
  bool inherited() const { return fork_depth_ != sccl::ForkDepth(); }
  sccl::Courier& courier() { return courier_; }
  std::string last_error() const;
  // Keeps `text` as the last error. False if it already was.
  bool NoteError(const std::string& text);

  // Both free the communicator. Abort leaves that to a thread that is still using it.
  absl::Status Destroy();
  absl::Status Abort();

 private:
  enum class State : uint32_t { kCreating, kIdle, kInUse, kEmpty, kRetired };

  sccl::Courier::Tenancy Tenancy();
  bool TryRetire();
  void Retire();

  std::atomic<State> state_{State::kRetired};
  const uint32_t fork_depth_ = sccl::ForkDepth();
  std::atomic<bool> aborted_{false};
  std::atomic<bool> interrupted_{false};
  std::atomic<uint64_t> life_{0};
  std::shared_ptr<sccl::Communicator> communicator_;  // Changes under mutex_, and never in use.
  absl::flat_hash_map<int, Factor> factors_;
  sccl::CallExtras spare_extras_;  // Keeps its storage from call to call.

  std::vector<scclComm*> errands_;
  sccl::Courier courier_{Tenancy()};

  mutable std::mutex mutex_;
  absl::Status creation_;
  std::string last_error_;

  std::mutex creator_mutex_;
  std::thread creator_;
};

namespace sccl::api {

// Uses a handle for a scope.
class Use {
 public:
  explicit Use(scclComm_t handle) : handle_(handle), held_(handle != nullptr && handle->TryUse()) {}
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use() {
    if (held_) handle_->EndUse();
  }

  bool held() const { return held_; }
  absl::Status status() const;

 private:
  scclComm_t handle_;
  bool held_;
};

}  // namespace sccl::api
