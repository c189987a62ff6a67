#include "sccl/device/stand_in.h"

#include <algorithm>
#include <condition_variable>
#include <cstring>
#include <deque>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include "sccl/device/runtime.h"

namespace sccl::device {
namespace {

constexpr int kDevices = 2;
constexpr int kResidentBlocks = 8;
constexpr int kMostThreadsPerBlock = 2;

// Work in order: each piece waits for the one before it.
struct Queue {
  std::shared_future<void> last;
};

class StandInRuntime final : public Runtime {
 public:
  Vendor vendor() const override { return Vendor::kAmd; }
  absl::StatusOr<int> DeviceCount() override { return kDevices; }

  absl::StatusOr<void*> Allocate(int /*device*/, size_t bytes, bool /*shared*/) override {
    auto* const memory = static_cast<std::byte*>(::operator new(bytes, kAlignment));
    const std::lock_guard lock(mutex_);
    allocations_[memory] = bytes;
    return memory;
  }
  absl::StatusOr<void*> AllocatePinned(int device, size_t bytes) override {
    return Allocate(device, bytes, true);
  }
  absl::Status Free(void* memory) override {
    const std::lock_guard lock(mutex_);
    if (allocations_.erase(static_cast<std::byte*>(memory)) == 0) {
      return absl::UnknownError("cannot free GPU memory: invalid argument");
    }
    ::operator delete(memory, kAlignment);
    return absl::OkStatus();
  }
  absl::Status FreePinned(void* memory) override { return Free(memory); }

  absl::Status Copy(int /*device*/, void* to, const void* from, size_t bytes) override {
    std::memcpy(to, from, bytes);
    return absl::OkStatus();
  }
  absl::Status Zero(int /*device*/, void* memory, size_t bytes) override {
    std::memset(memory, 0, bytes);
    return absl::OkStatus();
  }

  bool Reaches(int /*device*/, const void* memory) override {
    const auto* const address = static_cast<const std::byte*>(memory);
    const std::lock_guard lock(mutex_);
    auto after = allocations_.upper_bound(address);
    if (after == allocations_.begin()) return false;
    --after;
    return address < after->first + after->second;
  }
  absl::Status EnablePeerAccess(int /*device*/, int /*peer*/) override { return absl::OkStatus(); }

  absl::StatusOr<Stream> CreateStream(int /*device*/) override { return new Queue; }
  absl::Status Synchronize(int device, Stream stream) override {
    return SynchronizeEvent(&QueueOf(device, stream));
  }
  absl::Status DestroyStream(Stream stream) override {
    delete static_cast<Queue*>(stream);
    return absl::OkStatus();
  }

  absl::StatusOr<Event> CreateEvent(int device) override { return CreateStream(device); }
  absl::Status Record(int device, Event event, Stream stream) override {
    const std::lock_guard lock(mutex_);
    *static_cast<Queue*>(event) = QueueOf(device, stream);
    return absl::OkStatus();
  }
  absl::Status Await(int device, Stream stream, Event event) override {
    Enqueue(QueueOf(device, stream), [mark = Last(event)] {
      if (mark.valid()) mark.wait();
    });
    return absl::OkStatus();
  }
  absl::Status SynchronizeEvent(Event event) override {
    if (const std::shared_future<void> mark = Last(event); mark.valid()) mark.wait();
    return absl::OkStatus();
  }
  absl::Status DestroyEvent(Event event) override { return DestroyStream(event); }

  absl::StatusOr<int> Load(int /*device*/, const void* /*kernel*/, int /*threads*/) override {
    return kResidentBlocks;
  }

  absl::Status Start(int device, Stream stream, const Launch& launch) override {
    const auto* const bytes = static_cast<const std::byte*>(launch.parameter);
    Enqueue(QueueOf(device, stream),
            [launch, parameter = std::vector(bytes, bytes + launch.parameter_bytes)] {
              RunGrid(launch, parameter.data());
            });
    return absl::OkStatus();
  }

 private:
  static constexpr std::align_val_t kAlignment{256};

  static void RunGrid(const Launch& launch, const void* parameter) {
    const StandInKernel kernel = *static_cast<const StandInKernel*>(launch.kernel);
    const int threads = std::min(launch.threads, kMostThreadsPerBlock);
    std::deque<StandInThread::Block> blocks;
    std::vector<std::jthread> running;
    for (int block = 0; block < launch.blocks; ++block) {
      StandInThread::Block& shared = blocks.emplace_back(threads);
      for (int thread = 0; thread < threads; ++thread) {
        running.emplace_back(kernel, StandInThread(shared, block, launch.blocks, thread, threads),
                             parameter);
      }
    }
  }

  Queue& QueueOf(int device, Stream stream) {
    return stream != nullptr ? *static_cast<Queue*>(stream) : default_streams_[device];
  }

  std::shared_future<void> Last(void* queue) {
    const std::lock_guard lock(mutex_);
    return static_cast<Queue*>(queue)->last;
  }

  void Enqueue(Queue& queue, std::function<void()> work) {
    const std::lock_guard lock(mutex_);
    queue.last =
        std::async(std::launch::async, [before = queue.last, work = std::move(work)]() mutable {
          if (before.valid()) std::exchange(before, {}).wait();
          std::exchange(work, {})();
        });
  }

  std::mutex mutex_;
  std::map<const std::byte*, size_t> allocations_;
  Queue default_streams_[kDevices];
};

[[maybe_unused]] const bool kInstalled = (InstallRuntime(std::make_unique<StandInRuntime>()), true);

}  // namespace
}  // namespace sccl::device
