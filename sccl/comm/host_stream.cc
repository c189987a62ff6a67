#include "sccl/comm/host_stream.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_format.h"
#include "sccl/core/status.h"
#include "sccl/os/process.h"
#include "sccl/os/thread.h"

namespace sccl {
namespace {

struct OpenStreams {
  std::mutex mutex;
  std::map<const void*, std::shared_ptr<HostStream>> streams;
};

thread_local const HostStream* served_stream = nullptr;

absl::Status WaitsForItself() {
  return absl::FailedPreconditionError("a stream's callback cannot wait for that stream");
}

}  // namespace

absl::StatusOr<HostStream*> HostStream::Open() {
  const auto stream = std::make_shared<HostStream>();
  SCCL_ASSIGN_OR_RETURN(stream->thread_,
                        StartThread("sccl-stream", [self = stream.get()] { self->Work(); }));
  auto& open = PerProcess<OpenStreams>();
  const std::lock_guard lock(open.mutex);
  open.streams.emplace(stream.get(), stream);
  return stream.get();
}

absl::StatusOr<std::shared_ptr<HostStream>> HostStream::Find(const void* handle) {
  auto& open = PerProcess<OpenStreams>();
  const std::lock_guard lock(open.mutex);
  const auto found = open.streams.find(handle);
  if (found != open.streams.end()) return found->second;
  return absl::InvalidArgumentError(
      absl::StrFormat("stream is %p; expected a stream from scclStreamCreate", handle));
}

absl::Status HostStream::Close(const void* handle) {
  SCCL_ASSIGN_OR_RETURN(const std::shared_ptr<HostStream> stream, Find(handle));
  if (served_stream == stream.get()) return WaitsForItself();
  absl::Status result;
  while (true) {  // Callbacks may queue more for as long as it is open.
    result.Update(stream->Wait());
    auto& open = PerProcess<OpenStreams>();
    const std::scoped_lock lock(open.mutex, stream->mutex_);
    if (stream->finished_count_ != stream->queued_count_) continue;
    if (open.streams.erase(handle) == 0) return result;
    result.Update(stream->first_error_);
    stream->closing_ = true;
    break;
  }
  stream->queued_.notify_one();
  stream->thread_.join();
  return result;
}

absl::Status HostStream::CheckMayWait() {
  if (served_stream == nullptr) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "a stream's callback cannot wait for calls that are still queued");
}

void HostStream::Enqueue(Task task) {
  {
    const std::lock_guard lock(mutex_);
    tasks_.push_back(std::move(task));
    ++queued_count_;
  }
  queued_.notify_one();
}

absl::Status HostStream::Wait() {
  if (served_stream == this) return WaitsForItself();
  std::unique_lock lock(mutex_);
  for (const uint64_t awaited = queued_count_; finished_count_ < awaited; finished_.wait(lock)) {
    wake_at_ = std::min(wake_at_, awaited);
  }
  return std::exchange(first_error_, absl::OkStatus());
}

std::optional<absl::Status> HostStream::Test() {
  const std::lock_guard lock(mutex_);
  if (finished_count_ != queued_count_) return std::nullopt;
  return std::exchange(first_error_, absl::OkStatus());
}

void HostStream::Work() {
  served_stream = this;
  std::unique_lock lock(mutex_);
  while (true) {
    queued_.wait(lock, [this] { return closing_ || !tasks_.empty(); });
    if (tasks_.empty()) return;
    Task task = std::move(tasks_.front());
    tasks_.pop_front();
    const absl::Status so_far = first_error_;
    lock.unlock();
    const absl::Status status = std::exchange(task, nullptr)(so_far);
    lock.lock();
    first_error_.Update(status);
    ++finished_count_;
    if (finished_count_ >= wake_at_) {
      wake_at_ = UINT64_MAX;
      finished_.notify_all();
    }
  }
}

}  // namespace sccl
