// The thread that writes the probe's files, and its bounded queue.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <mutex>

#include "absl/functional/any_invocable.h"
#include "sccl/probe/files.h"

namespace sccl::probe {

// Thread-safe. The thread starts with the first job, and lasts as long as the process.
class Writer {
 public:
  using Job = absl::AnyInvocable<void(Files&)>;

  static constexpr size_t kMostQueuedBytes = size_t{256} << 20;

  static Writer& Get();

  // Queues a job that holds `bytes` of data. Waits for room, or if the job is too large ever to
  // fit, for the queue to empty.
  void Post(size_t bytes, Job job);

  // Has all that was posted written and published. Flush waits for that.
  void Publish();
  void Flush(bool forget = false);

 private:
  struct Queued {
    size_t bytes;
    Job job;
  };

  void Serve();

  std::mutex mutex_;
  std::condition_variable posted_;
  std::condition_variable finished_;
  std::deque<Queued> queue_;
  size_t queued_bytes_ = 0;  // Those of the running job too.
  bool started_ = false;
  Files files_;
};

}  // namespace sccl::probe
