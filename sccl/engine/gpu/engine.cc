#include "sccl/engine/gpu/engine.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstring>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "sccl/core/status.h"
#include "sccl/dfx/verdict.h"
#include "sccl/os/clock.h"

namespace sccl::gpu {
namespace {

// A block moves this much with one 16-byte access per thread.
constexpr uint64_t kMinChunkBytes = uint64_t{16} * kThreadsPerBlock;

static_assert(kHistory == RankEntry::kHistory);

uint64_t Read(uint64_t& word) { return std::atomic_ref(word).load(std::memory_order_acquire); }

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> Engine::Create(
    const Board& board, std::vector<std::shared_ptr<Station>> stations) {
  const Station& own = *stations[board.position().rank];
  // Blocks wait for each other across ranks, so those of all the ranks on a GPU must fit at once.
  int blocks = kMaxBlocks;
  for (const auto& station : stations) {
    const auto sharers =
        static_cast<int>(std::ranges::count(stations, station->device, &Station::device));
    blocks = std::min(blocks, station->resident_blocks / sharers);
    if (blocks == 0) {
      return absl::InvalidArgumentError(absl::StrCat("GPU ", station->device, " has ", sharers,
                                                     " ranks; expected at most ",
                                                     station->resident_blocks));
    }
    if (station->device != own.device) {
      SCCL_RETURN_IF_ERROR(own.runtime->EnablePeerAccess(own.device, station->device));
    }
  }
  SCCL_ASSIGN_OR_RETURN(const device::Event event, own.runtime->CreateEvent(own.device));
  return std::unique_ptr<Engine>(new Engine(board, std::move(stations), blocks, event));
}

Engine::Engine(const Board& board, std::vector<std::shared_ptr<Station>> stations, uint32_t blocks,
               device::Event last_call)
    : board_(board),
      stations_(std::move(stations)),
      own_(*stations_[board.position().rank]),
      blocks_(blocks),
      last_call_(last_call) {}

Engine::~Engine() {
  std::atomic_ref(own_.window->stop).store(1);
  own_.runtime->SynchronizeEvent(last_call_).IgnoreError();
  own_.runtime->DestroyEvent(last_call_).IgnoreError();
}

absl::Status Engine::Admit(const Call& call) const {
  const Signature& signature = call.signature;
  if (signature.operation != Operation::kAllReduce || signature.type != signature.output_type ||
      !KernelReduces(signature.type, signature.op)) {
    return absl::InvalidArgumentError(
        "on GPUs, expected AllReduce of float16, bfloat16, float32, float64, int32 or int64 with "
        "sum, prod, min or max");
  }
  if (signature.count == 0) return absl::OkStatus();
  for (const auto& [name, buffer] :
       {std::pair<const char*, const void*>("sendbuff", call.input),
        std::pair<const char*, const void*>("recvbuff", call.output)}) {
    if (reinterpret_cast<uintptr_t>(buffer) % SizeOf(signature.type) != 0 ||
        !own_.runtime->Reaches(own_.device, buffer)) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "%s is %p; expected memory that GPU %d can access, aligned to its elements", name, buffer,
          own_.device));
    }
  }
  return absl::OkStatus();
}

Program Engine::Bind(const Call& call, const Schedule& schedule) const {
  Program program{};
  program.signature = call.signature;
  const CallRecord record = CallRecord::Of(call);
  static_assert(sizeof(record) == sizeof(program.record));
  std::memcpy(program.record, &record, sizeof(record));
  program.input = call.input;
  program.output = call.output;
  program.window = own_.window.get();
  std::ranges::transform(stations_, program.inboxes,
                         [](const auto& station) { return station->inbox.get(); });
  program.rank = board_.position().rank;
  program.ranks = board_.position().size;
  program.blocks = blocks_;
  program.slot_bytes = own_.slot_bytes;
  program.chunks = 1;

  const size_t size = SizeOf(call.signature.type);
  for (const Step& step : schedule.steps()) {
    const uint64_t bytes = step.count * size;
    const uint64_t chunk = std::min<uint64_t>(
        std::max(std::bit_ceil(bytes / blocks_), kMinChunkBytes), own_.slot_bytes);
    program.steps[program.step_count++] = {bytes,
                                           static_cast<uint32_t>(chunk),
                                           static_cast<uint8_t>(step.first_endpoint),
                                           static_cast<uint8_t>(step.source_count),
                                           static_cast<uint8_t>(step.destination_count),
                                           step.reduces()};
    program.chunks = std::max(program.chunks, (bytes + chunk - 1) / chunk);
  }
  std::ranges::transform(schedule.endpoints(), program.ports, [size](const Endpoint& endpoint) {
    return Program::Port{endpoint.offset * size,
                         endpoint.place == Endpoint::Place::kPeer ? endpoint.peer : -1};
  });
  return program;
}

absl::Status Engine::Launch(const Call& call, const Schedule& schedule, device::Stream stream) {
  if (board_.failed()) return board_.failure();
  const Program program = Bind(call, schedule);
  const device::Launch launch{installed_kernel,
                              static_cast<int>(std::min<uint64_t>(blocks_, program.chunks)),
                              kThreadsPerBlock, &program, sizeof(program)};
  device::Runtime& runtime = *own_.runtime;
  // Even for the handle that was given last: it may name a per-thread stream, or a new one.
  absl::Status status = runtime.Await(own_.device, stream, last_call_);
  if (status.ok()) status = runtime.Start(own_.device, stream, launch);
  if (status.ok()) status = runtime.Record(own_.device, last_call_, stream);
  if (status.ok()) return status;
  return board_.Fail({status.code(), absl::StrCat("rank ", program.rank, " ", status.message())});
}

absl::Status Engine::Flush() {
  if (const absl::Status status = own_.runtime->SynchronizeEvent(last_call_); !status.ok()) {
    return board_.Fail(
        {status.code(), absl::StrCat("rank ", board_.position().rank, " ", status.message())});
  }
  PostProgress();
  ShareFailure();
  return board_.failure();
}

void Engine::PostProgress() {
  const std::lock_guard lock(relay_mutex_);
  Window& window = *own_.window;
  RankEntry& entry = board_.own();
  const uint64_t tail = Read(window.tail);
  const uint64_t head = Read(window.head);
  const uint64_t progress = Read(window.progress);
  const bool moved = std::exchange(seen_progress_, progress) != progress || head != entry.head();

  // Kernels may overwrite old records while they are copied. Those are then too old to be read
  // from the board, as long as its head is current, so copy until that holds.
  for (uint64_t latest = head; latest != entry.head(); latest = Read(window.head)) {
    const uint64_t first =
        std::max(entry.head(), latest - std::min<uint64_t>(latest, kHistory)) + 1;
    for (uint64_t number = first; number <= latest; ++number) {
      std::array<uint64_t, kRecordWords> words{};
      std::ranges::transform(window.history[number % kHistory], words.begin(), Read);
      entry.Start(number, std::bit_cast<CallRecord>(words));
    }
  }
  entry.Finish(tail);

  if (moved || head == tail) return entry.EndWait();
  entry.BeginWait(static_cast<int>(Read(window.waiting_for)),
                  entry.WaitingSince().value_or(Uptime()), CallRecord());
}

void Engine::ShareFailure() {
  Window& window = *own_.window;
  if (const uint64_t from = Read(window.mismatch_from); from != 0 && !board_.failed()) {
    PostProgress();
    FailOnSignature(board_, static_cast<int>(from - 1), window.expected, window.received)
        .IgnoreError();
  }
  if (board_.failed()) std::atomic_ref(window.stop).store(1);
}

}  // namespace sccl::gpu
