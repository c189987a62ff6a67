// Runs one rank's collectives, in order, and counts them on the board.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "sccl/engine/host/activity.h"
#include "sccl/engine/host/exchange.h"
#include "sccl/engine/host/execution.h"
#include "sccl/engine/host/flow.h"
#include "sccl/engine/host/short_loop.h"

namespace sccl::host {

// For one thread at a time. Every error is the communicator's failure.
class Collectives final : public Activity {
 public:
  Collectives(Mesh& mesh, Recorder& recorder);

  // Runs a call to its end. Nothing may be queued.
  [[gnu::always_inline]] absl::Status Run(const Call& call, const Plan& plan, std::byte* scratch) {
    const Board& board = mesh().board();
    if (plan.exchange) {
      if (!RunExchange(mesh(), recorder_, copy_, call, plan, ++started_)) return board.failure();
    } else if (plan.is_short) {
      recorder_.Start(++started_, call, plan.outline);
      if (!short_loop_.Run(call, plan, started_)) return board.failure();
    } else {
      return RunGenerally({call, &plan, scratch});
    }
    board.own().Finish(started_);
    return absl::OkStatus();
  }

  // Queues a job for Drive. If it is `independent`, its buffers overlap none that the jobs just
  // before it write or, for its output, read; short jobs then share one exchange.
  void Queue(const Job& job, bool independent);
  bool idle() const { return queue_.empty(); }

  // Goes on from the board's count, after another engine has run calls.
  void Resume() { started_ = mesh().board().own().head(); }
  // The next call's number, for an operation that runs by other means.
  uint64_t TakeNumber() { return ++started_; }

  // The most jobs under way at once.
  static constexpr size_t kMostInFlight = shm::Link::kWindow;

  // Waits until the peers have consumed, and so have checked, all that this rank has sent.
  absl::Status Flush();

  Progress Advance() override;
  Blocker blocker() const override;
  void Abandon() override;

 private:
  struct Queued {
    Job job;
    bool overlaps;  // May send before the jobs ahead of it have received.
  };

  absl::Status RunGenerally(const Job& job);
  Execution& ExecutionOf(size_t index) { return executions_[index % kMostInFlight]; }
  void StartNext();
  bool SendAhead();

  Recorder& recorder_;
  Copier copy_;
  ShortLoop short_loop_;
  Flow flow_;
  uint64_t started_ = 0;
  int64_t started_at_ = 0;  // In ticks. Jobs that share one exchange share one reading.
  std::vector<Queued> queue_;
  size_t front_ = 0;  // Jobs [front_, next_) are under way.
  size_t next_ = 0;
  std::vector<Execution> executions_;
  std::unique_ptr<std::byte[]> scratch_;
};

}  // namespace sccl::host
