// The PROXY engine: a thread that runs calls on a copy of their buffers, when their stream gets to
// them. The stream itself copies, through two pinned slots, so the thread never uses the runtime.
#pragma once

#include <atomic>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sccl/engine/gpu/mirror.h"
#include "sccl/engine/gpu/station.h"

namespace sccl::gpu {

// For one thread at a time.
class Proxy {
 public:
  // Runs the calls on the copy at `base`. It must end once the communicator has failed.
  using Body = std::function<void(const Mirror& mirror, std::byte* base)>;

  // On a `time_sliced` GPU, streams wait without a kernel.
  static absl::StatusOr<std::unique_ptr<Proxy>> Create(const Station& station, size_t buffer_bytes,
                                                       bool time_sliced);

  Proxy(const Proxy&) = delete;
  Proxy& operator=(const Proxy&) = delete;
  ~Proxy() { Close(); }

  absl::Status Queue(Mirror mirror, Body body, device::Stream stream, bool captured);

  // Ends the thread, once all that is queued has run. Later replays do not wait for it.
  void Close();

 private:
  struct Parcel : Mirror::Range {
    size_t place;  // In its slot, where it has the alignment that it has on the GPU.
  };
  // What one slot holds at a time.
  using Piece = std::vector<Parcel>;

  struct Job {
    Mirror mirror;
    Body body;
    std::vector<Piece> in;  // At least one of each.
    std::vector<Piece> out;
    bool captured;
  };

  Proxy(const Station& station, size_t slot_bytes, bool time_sliced)
      : station_(station), slot_bytes_(slot_bytes), time_sliced_(time_sliced) {}

  std::vector<Piece> Cut(const std::vector<Mirror::Range>& ranges) const;
  std::byte* SlotOf(size_t piece) const { return slots_.get() + piece % 2 * slot_bytes_; }
  uint64_t* closed() const { return reinterpret_cast<uint64_t*>(slots_.get() + 2 * slot_bytes_); }
  absl::Status QueuePiece(const Piece& piece, std::byte* slot, bool in,
                          device::Stream stream) const;
  absl::Status QueueGate(uint32_t value, device::Stream stream, bool captured) const;

  void Serve();
  uint64_t AwaitTurn();
  void TakeTurn(const Job& job, size_t turn);

  const Station& station_;
  size_t slot_bytes_;
  bool time_sliced_;
  std::shared_ptr<std::byte> slots_;  // A word follows them that tells gates to wait no more.
  // The stream stores a job's number here when it is the thread's turn, and the thread 0 after it.
  std::shared_ptr<uint64_t> word_;
  uint32_t last_number_ = 0;
  bool ever_captured_ = false;
  MirrorSpace space_;

  std::mutex mutex_;
  std::condition_variable queued_;
  std::map<uint64_t, std::shared_ptr<const Job>> jobs_;  // A captured one stays.
  std::atomic<bool> closing_{false};
  std::thread thread_;
};

}  // namespace sccl::gpu
