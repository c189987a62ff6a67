#include "sccl/dfx/board.h"

#include <algorithm>
#include <thread>

#include "sccl/os/clock.h"

namespace sccl {
namespace {

// Many times the control thread's period, so that a loaded machine does not look stopped.
constexpr absl::Duration kStoppedAfter = absl::Seconds(1);

// A mirror's heartbeat only says whether its rank runs.
int64_t MirroredHeartbeat(bool stopped) { return stopped ? INT64_MIN / 2 : INT64_MAX; }

}  // namespace

uint64_t RankEntry::submitted() const {
  return std::max(submitted_.load(std::memory_order_acquire), head());
}

void RankEntry::BeginWait(int peer, absl::Duration since, const CallRecord& transfer) {
  transfer_.Store(transfer);
  thread_.store(__builtin_thread_pointer(), std::memory_order_relaxed);
  waiting_for_.store(peer, std::memory_order_release);
  waiting_since_.store(absl::ToInt64Nanoseconds(since), std::memory_order_release);
}

std::optional<absl::Duration> RankEntry::WaitingSince() const {
  const int64_t since = waiting_since_.load(std::memory_order_acquire);
  return since == 0 ? std::nullopt : std::optional(absl::Nanoseconds(since));
}

std::optional<Signature> RankEntry::SignatureOf(uint64_t number) const {
  if (number > head()) return std::nullopt;
  const Signature signature = history_[number % kHistory].Load().signature;
  if (number + kHistory <= head() + 1 || number <= forgotten_.load()) return std::nullopt;
  return signature;
}

void RankEntry::NoteDetour(const Detour* detour) {
  if (detour != nullptr) {
    ++detour_version_;
    detour_.Store(*detour);
    ++detour_version_;
  }
  has_detour_.store(detour != nullptr);
}

RankEntry::Note RankEntry::NoteOf(std::string_view text) {
  Note note{};
  text.copy(note.data(), note.size() - 1);
  return note;
}

void RankEntry::NoteRefusal(std::string_view reason) { refusal_.Store(NoteOf(reason)); }

void RankEntry::NoteLinkTrouble(int peer, std::string_view text) {
  const int known = troubled_peer_.load();
  const bool holds_up = link_trouble_.Load()[0] != 0 && WaitingSince() && waiting_for() == known;
  if (peer != known && (text.empty() || holds_up)) return;
  troubled_peer_.store(peer);
  link_trouble_.Store(NoteOf(text));
}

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
  while (true) {
    const uint32_t version = mirror_version_.load();
    RankState state = ReadOnce(now);
    if (version % 2 == 0 && version == mirror_version_.load()) return state;
    std::this_thread::yield();
  }
}

RankState RankEntry::ReadOnce(absl::Duration now) const {
  RankState state;
  state.presence = presence();
  state.pid = pid_.load(std::memory_order_relaxed);
  state.stopped = state.presence == Presence::kPresent &&
                  now - absl::Nanoseconds(heartbeat_.load()) > kStoppedAfter;
  state.outdated = outdated();
  state.fate = fate_.Load().data();
  if (const int end = end_.load(); end != 0) state.wait_status = end - 1;
  state.tail = tail();
  state.head = head();
  state.submitted = std::max(submitted(), state.head);

  const TickScale scale = TickScale::Now();
  const auto time_of = [&](int64_t ticks) { return is_mirror_.load() ? ticks : scale(ticks); };
  // Newest first, for as long as the writer cannot have reached the record that was just read.
  for (uint64_t number = state.head; number > 0; --number) {
    const CallRecord record = history_[number % kHistory].Load();
    const int64_t began = began_[number % kHistory].load();
    const int64_t ended = ended_[number % kHistory].load();
    if (number + kHistory <= head() + 1 || number <= forgotten_.load()) break;
    state.recent.push_back(record);
    const bool has_end = number <= state.tail && began != 0 && ended >= began;
    state.times.push_back({time_of(began), has_end ? time_of(ended) : 0});
  }
  std::ranges::reverse(state.times);
  std::ranges::reverse(state.recent);

  // A writer that is stopped halfway must not hold up its readers, so they do without.
  if (const uint32_t version = detour_version_.load(); has_detour_.load()) {
    const Detour detour = detour_.Load();
    if (version % 2 == 0 && version == detour_version_.load()) state.detour = detour;
  }

  if (const std::optional<absl::Duration> since = WaitingSince()) {
    state.waiting = true;
    state.waited_ns = std::max<int64_t>(absl::ToInt64Nanoseconds(now - *since), 0);
    state.waiting_for = waiting_for();
    const CallRecord transfer = transfer_.Load();
    if (InfoOf(transfer.signature.operation).pairwise) state.transfer = transfer;
  }
  state.refusal = refusal_.Load().data();
  state.link_trouble = link_trouble_.Load().data();
  state.troubled_peer = troubled_peer_.load();
  return state;
}

void RankEntry::Mirror(const RankState& state) {
  ++mirror_version_;
  const uint64_t forgotten = state.head - state.recent.size();
  for (uint64_t number = forgotten + 1; number <= state.head; ++number) {
    history_[number % kHistory].Store(*state.Find(number));
    began_[number % kHistory].store(state.TimesOf(number).began);
    ended_[number % kHistory].store(state.TimesOf(number).ended);
  }
  is_mirror_.store(true);
  end_.store(state.wait_status ? 1 + *state.wait_status : 0);
  NoteDetour(state.detour ? &*state.detour : nullptr);
  forgotten_.store(forgotten);
  head_.store(state.head);
  tail_.store(state.tail);
  submitted_.store(state.submitted);
  pid_.store(state.pid);
  heartbeat_.store(MirroredHeartbeat(state.stopped));
  NoteRefusal(state.refusal);
  fate_.Store(NoteOf(state.fate));
  troubled_peer_.store(state.troubled_peer);
  link_trouble_.Store(NoteOf(state.link_trouble));
  EndWait();
  if (state.waiting)
    BeginWait(state.waiting_for, Uptime() - absl::Nanoseconds(state.waited_ns),
              state.transfer.value_or(CallRecord()));
  outdated_.store(state.outdated);
  ++mirror_version_;
}

void RankEntry::MarkOutdated(bool host_answers) {
  ++mirror_version_;
  EndWait();
  NoteDetour(nullptr);
  heartbeat_.store(MirroredHeartbeat(/*stopped=*/host_answers));
  outdated_.store(true);
  ++mirror_version_;
}

void RankEntry::NoteProgress(uint64_t head, uint64_t tail, const Signature& last) {
  tail = std::min(tail, head);
  if ((head <= this->head() && tail <= this->tail()) || head == UINT64_MAX ||
      static_cast<size_t>(last.operation) >= kOperations.size()) {
    return;
  }
  ++mirror_version_;
  if (head > this->head()) {
    if (head > this->head() + 1) forgotten_.store(head - 1);
    Start(head, CallRecord{.signature = last});
  }
  Finish(std::max(tail, this->tail()));
  if (!outdated()) heartbeat_.store(MirroredHeartbeat(/*stopped=*/false));
  EndWait();
  ++mirror_version_;
}

Board::Board(std::byte* memory, Position position, std::span<const int> sharers)
    : summary_(reinterpret_cast<Summary*>(memory)),
      directory_(std::make_shared<Directory>()),
      position_(position) {
  directory_->sharers.assign(sharers.begin(), sharers.end());
  directory_->mirrors = AllocateLazily((position.size - sharers.size()) * sizeof(RankEntry));
  auto* shared = reinterpret_cast<RankEntry*>(memory + sizeof(Summary));
  auto* mirror = reinterpret_cast<RankEntry*>(directory_->mirrors.get());
  for (int rank = 0; rank < position.size; ++rank) {
    directory_->entries.push_back(IsSharer(rank) ? shared++ : mirror++);
  }
  entries_ = directory_->entries;
  own_ = entries_[position.rank];
  TickScale::Now();  // The rate of ticks is measured from here on.
}

void Board::Inquire(int rank) const {
  if (!IsSharer(rank)) directory_->outpost->Inquire(rank);
}

absl::Status Board::failure() const {
  const uint32_t failed_by = summary_->failed_by.load();
  if (failed_by == 0) return absl::OkStatus();
  const RankEntry& witness = entry(static_cast<int>(failed_by - 1));
  return witness.failure_finding_.AttachTo({witness.failure_code_, witness.failure_text_.data()});
}

absl::Status Board::Fail(const absl::Status& cause) const {
  // The text is complete before anyone is pointed to it, so a rank may die at any point here.
  if (!own_->failure_claimed_.exchange(true)) {
    own_->failure_code_ = cause.code();
    own_->failure_finding_ = Finding::In(cause);
    cause.message().copy(own_->failure_text_.data(), own_->failure_text_.size() - 1);
    uint32_t nobody = 0;
    summary_->failed_by.compare_exchange_strong(nobody, position_.rank + 1);
    RingAll();
    if (directory_->outpost != nullptr) directory_->outpost->Alert();
  }
  while (!failed()) std::this_thread::yield();  // Another thread of this rank is writing.
  return failure();
}

void Board::MarkGone(int rank, Presence how) const {
  Presence present = Presence::kPresent;
  if (!entry(rank).presence_.compare_exchange_strong(present, how)) return;
  summary_->anyone_gone.store(true);
  RingAll();
}

bool Board::StallIsUnreported(absl::Duration since) const {
  return absl::Nanoseconds(summary_->last_stall_report.load()) < since;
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
  for (const RankEntry* entry : entries_) states.push_back(entry->Read(now));
  return states;
}

void Board::RingAll() const {
  for (const int rank : sharers()) entry(rank).doorbell().Ring();
}

}  // namespace sccl
