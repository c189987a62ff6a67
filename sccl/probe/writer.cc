#include "sccl/probe/writer.h"

#include <algorithm>
#include <future>
#include <thread>
#include <utility>

#include "absl/time/time.h"
#include "sccl/debug/log.h"
#include "sccl/os/clock.h"
#include "sccl/os/process.h"
#include "sccl/os/thread.h"

namespace sccl::probe {
namespace {

constexpr size_t kBytesPerJob = 4 << 10;

constinit thread_local bool is_writer = false;

}  // namespace

Writer& Writer::Get() { return PerProcess<Writer>(); }

void Writer::Post(size_t bytes, Job job) {
  if (is_writer) return job(files_);  // It must not wait for itself.
  bytes += kBytesPerJob;
  std::unique_lock lock(mutex_);
  if (!started_) {
    absl::StatusOr<std::thread> thread = StartThread("sccl-probe", [this] { Serve(); });
    if (!thread.ok()) return SCCL_WARN("probe: a record is lost: %s", thread.status().message());
    thread->detach();
    started_ = true;
  }
  finished_.wait(lock,
                 [&] { return queued_bytes_ == 0 || queued_bytes_ + bytes <= kMostQueuedBytes; });
  queued_bytes_ += bytes;
  queue_.push_back({bytes, std::move(job)});
  posted_.notify_one();
}

void Writer::Publish() {
  if (const std::lock_guard lock(mutex_); !started_) return;
  Post(0, [](Files& files) { files.Publish(); });
}

void Writer::Flush(bool forget) {
  if (const std::lock_guard lock(mutex_); !started_) return;
  std::promise<void> done;
  const std::future<void> flushed = done.get_future();
  Post(0, [forget, done = std::move(done)](Files& files) mutable {
    files.Publish();
    if (forget) files.Forget();
    done.set_value();
  });
  flushed.wait();
}

void Writer::Serve() {
  is_writer = true;
  while (true) {
    files_.Publish(Uptime());
    std::unique_lock lock(mutex_);
    if (queue_.empty()) {
      const absl::Duration pause = std::min(files_.NextDue() - Uptime(), absl::Hours(1));
      posted_.wait_for(lock, absl::ToChronoNanoseconds(pause));
      continue;
    }
    Queued next = std::move(queue_.front());
    queue_.pop_front();
    lock.unlock();
    std::exchange(next.job, nullptr)(files_);
    lock.lock();
    queued_bytes_ -= next.bytes;
    finished_.notify_all();
  }
}

}  // namespace sccl::probe
