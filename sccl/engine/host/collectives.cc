#include "sccl/engine/host/collectives.h"

#include <algorithm>

namespace sccl::host {

Collectives::Collectives(shm::Mesh& mesh)
    : Activity(mesh), short_loop_(mesh), executions_(kMostInFlight, Execution(mesh)) {}

absl::Status Collectives::RunGenerally(const Job& job) {
  Queue(job, /*independent=*/false);
  Activity* self = this;
  return Drive({&self, 1});
}

void Collectives::Queue(const Job& job, bool independent) {
  const bool overlaps = independent && job.plan->is_one_exchange && !queue_.empty() &&
                        queue_.back().job.plan->is_one_exchange;
  Job& queued = queue_.emplace_back(job, overlaps).job;
  if (queued.scratch == nullptr && job.plan->scratch_bytes != 0) {
    // Enough for any plan. Its pages are touched only if a peer does lend what must be fetched.
    if (!scratch_) {
      scratch_ = std::make_unique_for_overwrite<std::byte[]>(mesh().board().position().size *
                                                             mesh().buffer_bytes());
    }
    queued.scratch = scratch_.get();
  }
}

void Collectives::StartNext() {
  const Job& job = queue_[next_].job;
  mesh().board().own().Start(++started_, CallRecord::Of(job.call));
  ExecutionOf(next_++).Start(job, started_);
}

// Lets the jobs behind the first one send, in order. True if any did.
bool Collectives::SendAhead() {
  bool moved = false;
  while (true) {
    Execution& newest = ExecutionOf(next_ - 1);
    if (!newest.past_first_sends()) {
      moved |= newest.Advance(/*sends_only=*/true) != Progress::kBlocked;
    }
    if (!newest.past_first_sends() || next_ == queue_.size() || !queue_[next_].overlaps ||
        next_ - front_ == kMostInFlight) {
      return moved;
    }
    StartNext();
  }
}

Progress Collectives::Advance() {
  Progress so_far = Progress::kBlocked;
  for (; front_ < queue_.size(); ++front_) {
    if (front_ == next_) StartNext();
    if (front_ + 1 < queue_.size() && SendAhead()) so_far = Progress::kMoved;
    const Progress progress = ExecutionOf(front_).Advance();
    if (progress != Progress::kDone) return std::max(progress, so_far);
    mesh().board().own().Finish(started_ - (next_ - front_ - 1));
    so_far = Progress::kMoved;
  }
  Abandon();
  return Progress::kDone;
}

Blocker Collectives::blocker() const { return executions_[front_ % kMostInFlight].blocker(); }

void Collectives::Abandon() {
  queue_.clear();
  front_ = next_ = 0;
}

absl::Status Collectives::Flush() {
  const auto [self, ranks] = mesh().board().position();
  for (int peer = 0; peer < ranks; ++peer) {
    shm::Link& link = mesh().link(Lane::kCollective, peer);
    if (peer != self && !Await(mesh(), {peer}, [&link] { return link.Drained(); })) {
      return mesh().board().failure();
    }
  }
  return absl::OkStatus();
}

}  // namespace sccl::host
