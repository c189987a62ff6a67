#include "sccl/engine/gpu/watcher.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <optional>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sccl/dfx/verdict.h"
#include "sccl/os/clock.h"

namespace sccl::gpu {
namespace {

uint64_t Read(uint64_t& word) { return std::atomic_ref(word).load(std::memory_order_acquire); }

// Empty if the record has yet to arrive whole, or has been overwritten.
std::optional<CallRecord> RecordOf(Window& window, uint64_t number) {
  std::array<uint32_t, 2 * kRecordWords> words{};
  for (size_t i = 0; i < words.size(); ++i) {
    const Packet packet = Read(window.history[number % kHistory][i]);
    if (!IsStamped(packet, number)) return std::nullopt;
    words[i] = static_cast<uint32_t>(packet);
  }
  return std::bit_cast<CallRecord>(words);
}

}  // namespace

Watcher::Leave::Leave(Watcher& watcher) : watcher_(watcher) {
  watcher.PostProgress();
  const std::lock_guard lock(watcher.mutex_);
  ++watcher.leaves_;
  watcher.board_.own().EndWait();
}

Watcher::Leave::~Leave() {
  const std::lock_guard lock(watcher_.mutex_);
  --watcher_.leaves_;
  watcher_.host_calls_ = watcher_.board_.own().head() - watcher_.head_;
}

void Watcher::PostProgress() {
  const std::lock_guard lock(mutex_);
  if (leaves_ != 0) return;
  const uint64_t before = head_ + tail_;
  const uint64_t tail = Read(window_.tail);
  CopyRecords();
  if (std::min(tail, head_) > tail_) {
    tail_ = std::min(tail, head_);
    board_.own().Finish(tail_ + host_calls_);
  }
  const uint64_t progress =
      Read(window_.activities[0].progress) + Read(window_.activities[1].progress);
  PostWait(std::exchange(progress_, progress) != progress || head_ + tail_ != before);
}

// Calls older than the board remembers are skipped.
void Watcher::CopyRecords() {
  static_assert(kHistory > RankEntry::kHistory);
  const uint64_t head = Read(window_.head);
  const uint64_t first = std::max(head_, head - std::min(head, RankEntry::kHistory)) + 1;
  std::array<CallRecord, RankEntry::kHistory> records;
  for (uint64_t number = first; number <= head; ++number) {
    const std::optional<CallRecord> record = RecordOf(window_, number);
    if (!record) return;
    records[number - first] = *record;
  }
  for (uint64_t number = first; number <= head; ++number) {
    board_.own().Start(number + host_calls_, records[number - first]);
    head_ = number;
  }
}

void Watcher::PostWait(bool moved) {
  RankEntry& entry = board_.own();
  Window::Activity& transfers = window_.activities[1];
  const uint64_t polls = Read(transfers.polls);
  const bool polled = std::exchange(polls_, polls) != polls;
  const bool in_collective = head_ != tail_;
  if (moved || (!in_collective && polls <= Read(transfers.progress))) {
    polls_for_the_gone_ = 0;
    return entry.EndWait();
  }
  const auto peer = static_cast<int>(Read(window_.activities[in_collective ? 0 : 1].peer));
  CallRecord transfer;
  if (!in_collective) {
    Signature::Words words{};
    std::ranges::transform(transfers.signature, words.begin(), Read);
    transfer.signature = std::bit_cast<Signature>(words);
    const bool gone = board_.entry(peer).presence() != Presence::kPresent;
    polls_for_the_gone_ = gone ? polls_for_the_gone_ + (polled ? 1 : 0) : 0;
  }
  entry.BeginWait(peer, entry.WaitingSince().value_or(Uptime()), transfer);
}

void Watcher::ShareFailure() {
  if (const auto fault = static_cast<KernelFault>(Read(window_.fault));
      fault != KernelFault::kNone && !board_.failed()) {
    PostProgress();
    Report(fault);
  }
  std::unique_lock lock(mutex_);
  // The first of those polls may date from before the peer sent its last.
  const bool hopeless = polls_for_the_gone_ > 1;
  const int peer = board_.own().waiting_for();
  lock.unlock();
  if (hopeless && !board_.failed()) FailOnDeparture(board_, peer).IgnoreError();
  if (board_.failed()) std::atomic_ref(window_.stop).store(1);
}

void Watcher::Report(KernelFault fault) {
  const int self = board_.position().rank;
  const int peer = window_.peer;
  Signature expected = window_.expected;
  Signature received = window_.received;
  if (fault == KernelFault::kTimeout) {
    return FailOnTimeout(board_, /*communicator=*/0, timeout_).IgnoreError();
  }
  if (fault == KernelFault::kStopped) return;  // Only a failure, or the rank's end, stops a kernel.
  if (fault == KernelFault::kPeerFailed) {
    return FailOnMismatch(board_, absl::StrCat("rank ", peer, " failed while rank ", self,
                                               " was reading its buffer"))
        .IgnoreError();
  }
  if (expected.operation == Operation::kSend) {
    expected.operation = Operation::kRecv;
    expected.root = peer;
    received.root = self;
    return board_
        .Fail(absl::FailedPreconditionError(absl::StrCat(
            "ranks disagree: rank ", peer, " called ", received.Describe(), " but rank ", self,
            " called ", expected.Describe(),
            expected.tag != received.tag ? "; kernels match messages in the order posted" : "")))
        .IgnoreError();
  }
  if (const std::lock_guard lock(mutex_); host_calls_ != 0) {
    expected.sequence += host_calls_;
    received.sequence += host_calls_;
  }
  FailOnSignature(board_, peer, expected, received).IgnoreError();
}

}  // namespace sccl::gpu
