#include "sccl/dfx/board.h"

#include <algorithm>
#include <thread>

#include "sccl/os/clock.h"

namespace sccl {
namespace {

// Many times the control thread's period, so that a loaded machine does not look stopped.
constexpr absl::Duration kStoppedAfter = absl::Seconds(1);

}  // namespace

uint64_t RankEntry::submitted() const {
  return std::max(submitted_.load(std::memory_order_acquire), head());
}

void RankEntry::BeginWait(int peer, absl::Duration since, const CallRecord& transfer) {
  transfer_.Store(transfer);
  waiting_for_.store(peer, std::memory_order_release);
  waiting_since_.store(absl::ToInt64Nanoseconds(since), std::memory_order_release);
}

std::optional<absl::Duration> RankEntry::WaitingSince() const {
  const int64_t since = waiting_since_.load(std::memory_order_acquire);
  return since == 0 ? std::nullopt : std::optional(absl::Nanoseconds(since));
}

RankEntry::Note RankEntry::NoteOf(std::string_view text) {
  Note note{};
  text.copy(note.data(), note.size() - 1);
  return note;
}

void RankEntry::NoteRefusal(std::string_view reason) { refusal_.Store(NoteOf(reason)); }

void RankEntry::Withdraw(uint64_t number, const absl::Status& cause) {
  withdrawal_.Store(NoteOf(cause.message()));
  withdrawal_code_ = cause.code();
  withdrawn_from_ = number;
}

absl::Status RankEntry::Withdrawal(uint64_t number) const {
  if (number == 0 || withdrawn_from_ != number) return absl::OkStatus();
  return {withdrawal_code_, withdrawal_.Load().data()};
}

void RankEntry::Beat(int pid, absl::Duration now) {
  pid_.store(pid, std::memory_order_relaxed);
  heartbeat_.store(absl::ToInt64Nanoseconds(now), std::memory_order_relaxed);
}

RankState RankEntry::Read(absl::Duration now) const {
  RankState state;
  state.presence = presence();
  state.pid = pid_.load(std::memory_order_relaxed);
  state.stopped = state.presence == Presence::kPresent &&
                  now - absl::Nanoseconds(heartbeat_.load()) > kStoppedAfter;
  state.tail = tail();
  state.head = head();
  state.submitted = std::max(submitted(), state.head);

  // Newest first, for as long as the writer cannot have reached the record that was just read.
  for (uint64_t number = state.head; number > 0; --number) {
    const CallRecord record = history_[number % kHistory].Load();
    if (number + kHistory <= head() + 1) break;
    state.recent.push_back(record);
  }
  std::ranges::reverse(state.recent);

  state.waiting = WaitingSince().has_value();
  if (state.waiting) {
    state.waiting_for = waiting_for();
    const CallRecord transfer = transfer_.Load();
    if (InfoOf(transfer.signature.operation).pairwise) state.transfer = transfer;
  }
  state.refusal = refusal_.Load().data();
  return state;
}

Board::Board(std::byte* memory, Position position)
    : summary_(reinterpret_cast<Summary*>(memory)),
      entries_(reinterpret_cast<RankEntry*>(memory + sizeof(Summary)), position.size),
      own_(&entries_[position.rank]),
      position_(position) {}

absl::Status Board::failure() const {
  const uint32_t failed_by = summary_->failed_by.load();
  if (failed_by == 0) return absl::OkStatus();
  const RankEntry& witness = entries_[failed_by - 1];
  return {witness.failure_code_, witness.failure_text_.data()};
}

absl::Status Board::Fail(const absl::Status& cause) const {
  // The text is complete before anyone is pointed to it, so a rank may die at any point here.
  if (!own_->failure_claimed_.exchange(true)) {
    own_->failure_code_ = cause.code();
    cause.message().copy(own_->failure_text_.data(), own_->failure_text_.size() - 1);
    uint32_t nobody = 0;
    summary_->failed_by.compare_exchange_strong(nobody, position_.rank + 1);
    RingAll();
  }
  while (!failed()) std::this_thread::yield();  // Another thread of this rank is writing.
  return failure();
}

void Board::MarkGone(int rank, Presence how) const {
  Presence present = Presence::kPresent;
  if (!entries_[rank].presence_.compare_exchange_strong(present, how)) return;
  summary_->anyone_gone.store(true);
  RingAll();
}

bool Board::ClaimStallReport(absl::Duration since, absl::Duration now) const {
  int64_t last = summary_->last_stall_report.load();
  return absl::Nanoseconds(last) < since &&
         summary_->last_stall_report.compare_exchange_strong(last, absl::ToInt64Nanoseconds(now));
}

std::vector<RankState> Board::ReadAll() const {
  const absl::Duration now = Uptime();
  std::vector<RankState> states;
  states.reserve(entries_.size());
  for (const RankEntry& entry : entries_) states.push_back(entry.Read(now));
  return states;
}

void Board::RingAll() const {
  for (RankEntry& entry : entries_) entry.doorbell().Ring();
}

}  // namespace sccl
