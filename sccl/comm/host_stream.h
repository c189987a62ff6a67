#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace sccl {

// Runs tasks in order on a thread of its own. Thread-safe.
class HostStream {
 public:
  // A task is given the first error since the last wait.
  using Task = std::function<absl::Status(const absl::Status& so_far)>;

  // The stream stays known to Find until Close.
  static absl::StatusOr<HostStream*> Open();
  // Fails with kInvalidArgument unless `handle` is an open stream of this process.
  static absl::StatusOr<std::shared_ptr<HostStream>> Find(const void* handle);
  // Waits, as Wait does, and ends the thread.
  static absl::Status Close(const void* handle);

  // Fails in a callback, which could be waiting for work that is queued behind it.
  static absl::Status CheckMayWait();

  void Enqueue(Task task);

  // Waits for the tasks queued so far, and takes the first error since the last wait.
  absl::Status Wait();
  // As Wait, or empty if that would block.
  std::optional<absl::Status> Test();

 private:
  void Work();

  std::mutex mutex_;
  std::condition_variable queued_;
  std::condition_variable finished_;
  std::deque<Task> tasks_;
  uint64_t queued_count_ = 0;
  uint64_t finished_count_ = 0;
  uint64_t wake_at_ = UINT64_MAX;  // The least finished count that anyone waits for.
  absl::Status first_error_;
  bool closing_ = false;
  std::thread thread_;
};

}  // namespace sccl
