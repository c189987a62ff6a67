#include "sccl/api/handle.h"

#include <deque>
#include <new>
#include <utility>

#include "absl/time/clock.h"
#include "sccl/api/errors.h"
#include "sccl/core/status.h"
#include "sccl/os/clock.h"
#include "sccl/os/interrupt.h"
#include "sccl/os/thread.h"

namespace {

// How many handles are destroyed after one before it is reused.
constexpr size_t kQuarantine = 1024;

struct Pool {
  std::mutex mutex;
  std::deque<scclComm> all;
  std::deque<scclComm*> retired;
};

}  // namespace

scclComm* scclComm::New() {
  auto& pool = sccl::PerProcess<Pool>();
  const std::lock_guard pool_lock(pool.mutex);
  scclComm* handle = nullptr;
  if (pool.retired.size() > kQuarantine) {
    handle = pool.retired.front();
    pool.retired.pop_front();
  } else {
    handle = &pool.all.emplace_back();
  }
  const std::lock_guard lock(handle->mutex_);
  handle->creation_ = absl::OkStatus();
  handle->last_error_.clear();
  handle->aborted_ = handle->interrupted_ = false;
  ++handle->life_;
  handle->state_ = State::kCreating;
  return handle;
}

void scclComm::Create(const Creator& creator) {
  absl::StatusOr<std::shared_ptr<sccl::Communicator>> created =
      absl::UnavailableError("out of memory");
  try {
    created = creator([this] {
      if (sccl::interrupt_check.Fires()) InterruptCreation();
      return interrupted_ ? absl::AbortedError("a rank aborted the creation") : absl::OkStatus();
    });
  } catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): `created` says so already.
  }
  const std::lock_guard lock(mutex_);
  creation_ = created.status();
  communicator_ = std::move(created).value_or(nullptr);
  state_ = communicator_ ? State::kIdle : State::kEmpty;
}

void scclComm::CreateInBackground(Creator creator) {
  const std::lock_guard lock(creator_mutex_);
  absl::StatusOr<std::thread> thread =
      sccl::StartThread("sccl-create", [this, creator = std::move(creator)] { Create(creator); });
  if (!thread.ok()) {
    return Create([&thread](const auto& /*interruption*/) { return thread.status(); });
  }
  creator_ = *std::move(thread);
}

absl::Status scclComm::AwaitCreation() {
  const std::lock_guard creator_lock(creator_mutex_);
  if (creator_.joinable()) creator_.join();
  const std::lock_guard lock(mutex_);
  return creation_;
}

absl::Status scclComm::Refusal() const {
  if (inherited()) {
    return absl::FailedPreconditionError(
        "the communicator belongs to the process that forked this one");
  }
  const std::lock_guard lock(mutex_);
  switch (state_.load()) {
    case State::kCreating:
      return absl::FailedPreconditionError(
          "the communicator is still being created; poll scclCommGetAsyncError, or end the group");
    case State::kEmpty:
      return creation_.ok() ? absl::InvalidArgumentError("this rank is not in the communicator")
                            : creation_;
    case State::kRetired:
      return absl::InvalidArgumentError(aborted_ ? "the communicator has been aborted"
                                                 : "the communicator has been destroyed");
    case State::kIdle:
    case State::kInUse:
      break;
  }
  return absl::FailedPreconditionError(
      "another thread is using this communicator, or posted calls are open; give each thread one "
      "of its own, or take turns");
}

absl::Status scclComm::Refusal(uint64_t life) const {
  return life == this->life() ? Refusal()
                              : absl::InvalidArgumentError("the communicator has been destroyed");
}

absl::StatusOr<std::shared_ptr<sccl::Communicator>> scclComm::Observe() const {
  if (!inherited()) {
    const std::lock_guard lock(mutex_);
    if (communicator_) return communicator_;
  }
  return Refusal();
}

std::string scclComm::last_error() const {
  const std::lock_guard lock(mutex_);
  return last_error_;
}

bool scclComm::NoteError(const std::string& text) {
  const std::lock_guard lock(mutex_);
  return std::exchange(last_error_, text) != text;
}

void scclComm::Adopt(scclComm* errand) {
  std::erase_if(errands_,
                [](scclComm* earlier) { return !earlier->creating() && earlier->Destroy().ok(); });
  errands_.push_back(errand);
}

absl::Status scclComm::Destroy() {
  if (inherited()) return absl::OkStatus();  // All of it is the parent's.
  AwaitCreation().IgnoreError();
  if (State empty = State::kEmpty; state_.compare_exchange_strong(empty, State::kRetired)) {
    Retire();
    return absl::OkStatus();
  }
  if (!TryUse()) return Refusal();
  if (absl::Status refusal = communicator_->CheckMayFinalize(); !refusal.ok()) {
    EndUse();
    return refusal;
  }
  absl::Status status = communicator_->Finalize();
  if (!status.ok() && last_error().ends_with(status.message())) status = absl::OkStatus();
  state_ = State::kRetired;
  Retire();
  return status;
}

absl::Status scclComm::Abort() {
  if (inherited()) return absl::OkStatus();
  if (state_ == State::kRetired) return Refusal();
  aborted_ = interrupted_ = true;
  AwaitCreation().IgnoreError();
  if (const auto communicator = Observe(); communicator.ok()) (*communicator)->Abort();
  // A call on this communicator alone now ends at once. One in a group may wait for others, and by
  // then is sure to see `aborted_`.
  const absl::Duration deadline = sccl::Uptime() + absl::Milliseconds(100);
  while (!TryRetire() && sccl::Uptime() < deadline) absl::SleepFor(absl::Microseconds(100));
  return absl::OkStatus();
}

sccl::Courier::Tenancy scclComm::Tenancy() {
  return {.enter = [this]() -> absl::StatusOr<sccl::Communicator*> {
            if (!TryUse()) return Refusal();
            return communicator_.get();
          },
          .leave = [this] { EndUse(); }};
}

bool scclComm::TryRetire() {
  State state = state_.load();
  if (state == State::kInUse) return false;
  if (state == State::kRetired) return true;
  if (!state_.compare_exchange_strong(state, State::kRetired)) return false;
  // Its user may get here before the thread that aborts has told the other ranks.
  if (communicator_) communicator_->Abort();
  Retire();
  return true;
}

void scclComm::Retire() {
  std::shared_ptr<sccl::Communicator> communicator;
  {
    const std::lock_guard lock(mutex_);
    communicator.swap(communicator_);
  }
  for (scclComm* errand : std::exchange(errands_, {})) {
    (aborted_ ? errand->Abort() : errand->Destroy()).IgnoreError();
  }
  factors_ = {};
  spare_extras_ = {};
  auto& pool = sccl::PerProcess<Pool>();
  const std::lock_guard lock(pool.mutex);
  pool.retired.push_back(this);
}

namespace sccl::api {

absl::Status Use::status() const {
  if (held_) return absl::OkStatus();
  return handle_ == nullptr ? NullArgument("comm") : handle_->Refusal();
}

}  // namespace sccl::api
