#include "sccl/engine/gpu/proxy.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "absl/time/clock.h"
#include "sccl/core/status.h"
#include "sccl/os/clock.h"
#include "sccl/os/thread.h"

namespace sccl::gpu {
namespace {

using device::Runtime;

constexpr size_t kMostSlotBytes = 2 << 20;
constexpr size_t kAlignment = 16;
constexpr size_t kMostBlocks = 8;  // Of a copy.
constexpr size_t kLeastBlockBytes = 64 << 10;
constexpr uint32_t kLastNumber = (1U << 31) - 1;

}  // namespace

absl::StatusOr<std::unique_ptr<Proxy>> Proxy::Create(const Station& station, size_t buffer_bytes,
                                                     bool time_sliced) {
  Runtime& runtime = *station.runtime;
  const size_t slot_bytes = std::min(buffer_bytes / 8, kMostSlotBytes);
  std::unique_ptr<Proxy> proxy(new Proxy(station, slot_bytes, time_sliced));
  SCCL_ASSIGN_OR_RETURN(
      proxy->slots_,
      Adopt<std::byte>(runtime.AllocatePinned(station.device, 2 * (slot_bytes + sizeof(uint64_t))),
                       runtime, &Runtime::FreePinned));
  proxy->word_ = {proxy->slots_, proxy->closed() + 1};
  if (time_sliced) {
    SCCL_ASSIGN_OR_RETURN(proxy->word_, Adopt<uint64_t>(runtime.AllocateSignal(station.device),
                                                        runtime, &Runtime::FreeSignal));
  }
  *proxy->word_ = *proxy->closed() = 0;
  return proxy;
}

std::vector<Proxy::Piece> Proxy::Cut(const std::vector<Mirror::Range>& ranges) const {
  std::vector<Piece> pieces(1);
  size_t place = 0;
  for (const Mirror::Range& range : ranges) {
    for (size_t done = 0; done < range.bytes;) {
      const auto address = reinterpret_cast<uintptr_t>(range.device + done);
      place += (address - place) % kAlignment;
      if (place >= slot_bytes_) {
        pieces.emplace_back();
        place = address % kAlignment;
      }
      const size_t bytes = std::min(slot_bytes_ - place, range.bytes - done);
      pieces.back().push_back({{range.device + done, bytes, range.offset + done}, place});
      place += bytes;
      done += bytes;
    }
  }
  return pieces;
}

// The stream fills or empties one slot while the thread has its turn with the other. The thread's
// turn for the last piece in also runs the calls, and fills the first piece out.
absl::Status Proxy::Queue(Mirror mirror, Body body, device::Stream stream, bool captured) {
  if (!thread_.joinable()) {
    SCCL_ASSIGN_OR_RETURN(thread_, StartThread("sccl-proxy", [this] { Serve(); }));
  }
  const auto job = std::make_shared<Job>(std::move(mirror), std::move(body));
  job->in = Cut(job->mirror.inputs());
  job->out = Cut(job->mirror.outputs());
  job->captured = captured;
  ever_captured_ |= captured;
  {
    const std::lock_guard lock(mutex_);
    do {
      last_number_ = last_number_ % kLastNumber + 1;
    } while (!jobs_.try_emplace(last_number_, job).second);
    queued_.notify_one();
  }
  for (size_t i = 0; i < job->in.size(); ++i) {
    SCCL_RETURN_IF_ERROR(QueuePiece(job->in[i], SlotOf(i), /*in=*/true, stream));
    SCCL_RETURN_IF_ERROR(QueueGate(last_number_, stream, captured));
  }
  for (size_t i = 0; i < job->out.size(); ++i) {
    SCCL_RETURN_IF_ERROR(QueueGate(i + 1 < job->out.size() ? last_number_ : 0, stream, captured));
    SCCL_RETURN_IF_ERROR(QueuePiece(job->out[i], SlotOf(i), /*in=*/false, stream));
  }
  return absl::OkStatus();
}

// Kernels do the copying. All streams share a few queues to the copy engines, where a copy that is
// next to a wait could hold up the very call that the wait is for.
absl::Status Proxy::QueuePiece(const Piece& piece, std::byte* slot, bool in,
                               device::Stream stream) const {
  for (const Parcel& parcel : piece) {
    const size_t share = std::max(std::bit_ceil(parcel.bytes) / kMostBlocks, kLeastBlockBytes);
    const Haul haul{in ? parcel.device : slot + parcel.place,
                    in ? slot + parcel.place : parcel.device, static_cast<uint32_t>(parcel.bytes),
                    static_cast<uint32_t>(share)};
    const auto blocks = static_cast<int>((parcel.bytes + share - 1) / share);
    SCCL_RETURN_IF_ERROR(station_.runtime->Start(
        station_.device, stream,
        {installed_kernels.haul, blocks, kThreadsPerBlock, &haul, sizeof(haul)}));
  }
  return absl::OkStatus();
}

absl::Status Proxy::QueueGate(uint32_t value, device::Stream stream, bool captured) const {
  Runtime& runtime = *station_.runtime;
  if (time_sliced_ && !captured) {
    return runtime.QueueSignal(station_.device, stream, word_.get(), value);
  }
  const Gate gate{word_.get(), closed(), value};
  return runtime.Start(station_.device, stream,
                       {installed_kernels.gate, 1, 1, &gate, sizeof(gate)});
}

// Returns the job's number, or 0 if the thread is to end.
uint64_t Proxy::AwaitTurn() {
  {
    std::unique_lock lock(mutex_);
    queued_.wait(lock, [this] { return closing_ || !jobs_.empty(); });
  }
  for (const absl::Duration start = Uptime(); !closing_;) {
    if (const uint64_t number = std::atomic_ref(*word_).load(); number != 0) return number;
    const absl::Duration waited = Uptime() - start;
    if (waited < absl::Microseconds(200)) {
      std::this_thread::yield();
    } else {
      absl::SleepFor(std::min(waited / 16, absl::Microseconds(500)));
    }
  }
  return 0;
}

void Proxy::Serve() {
  size_t turn = 0;
  while (const uint64_t number = AwaitTurn()) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<const Job> job = jobs_.at(number);
    const bool ends = turn + 2 == job->in.size() + job->out.size();
    if (ends && !job->captured) jobs_.erase(number);
    lock.unlock();
    TakeTurn(*job, turn);
    turn = ends ? 0 : turn + 1;
    std::atomic_ref(*word_).store(0);
  }
}

void Proxy::TakeTurn(const Job& job, size_t turn) {
  std::byte* const base = space_.For(job.mirror);
  const auto copy = [&](const std::vector<Piece>& pieces, size_t index, bool in) {
    for (const Parcel& parcel : pieces[index]) {
      std::byte* const staged = SlotOf(index) + parcel.place;
      std::memcpy(in ? base + parcel.offset : staged, in ? staged : base + parcel.offset,
                  parcel.bytes);
    }
  };
  const size_t last_in = job.in.size() - 1;
  if (turn <= last_in) copy(job.in, turn, /*in=*/true);
  if (turn == last_in) job.body(job.mirror, base);
  if (turn >= last_in) copy(job.out, turn - last_in, /*in=*/false);
}

void Proxy::Close() {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
    queued_.notify_one();
  }
  thread_.join();
  jobs_.clear();
  std::atomic_ref(*closed()).store(1);
  if (!ever_captured_) return;
  KeepForGraphs(slots_);
  KeepForGraphs(word_);
}

}  // namespace sccl::gpu
