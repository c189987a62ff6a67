// The checking tasks, which follow a call that has succeeded.
//
// First the ranks exchange ballots, after every collective, selected or not. A task then runs only
// if all ranks want it, so ranks that are in different steps or have different configurations
// never wait for each other in vain.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "sccl/probe/metrics.h"
#include "sccl/probe/timeline.h"
#include "sccl/probe/watch.h"

namespace sccl::probe {

// Those that this rank wants for a call.
struct Checks {
  static Checks Select(const Timeline::Ticket& ticket, const Call& call, Timeline& timeline);

  bool any() const { return overflow || benchmark || accuracy || gradients; }

  bool overflow = false;
  bool benchmark = false;
  bool accuracy = false;
  bool gradients = false;
  bool fixes = false;
};

struct Ballot {
  uint64_t digest;  // Of the rank's configuration.
  Signature signature;
  Summary summaries[2];
  uint64_t factor;
  double agreement;  // Of its input's signs with its output's; negative if it cannot say.
  int32_t world_rank;
  uint32_t checks;  // One bit for each.
};

class Inquiry {
 public:
  // A call on the probe's own communicator, into a buffer that is then given to `then`.
  struct Exchange {
    Call call;  // Its input must last until `then` is destroyed.
    CallExtras extras;
    size_t output_bytes;
    absl::AnyInvocable<void(Bytes output)> then;
  };

  // The output of `call` is in host memory. With any `checks`, the ticket has both readings, with
  // their copies.
  Inquiry(const Watch& watch, const Call& call, Timeline::Ticket& ticket, Checks checks);

  // The last one must have been run.
  const Call* NextExchange();

  // The rest is for the tasks.

  const ProbeConfig& config() const { return ticket_.draft.place.session->config; }
  const Watch& watch() const { return watch_; }
  const Call& call() const { return call_; }
  const Draft& draft() const { return ticket_.draft; }
  bool writes() const { return ticket_.writes; }
  std::span<const Ballot> ballots() const { return ballots_; }
  Elements elements(Side side) const;

  // The call, on the copy of its input.
  Exchange Repeat() const;
  void Queue(Exchange exchange) { agenda_.push_back(std::move(exchange)); }
  // Runs `step` once the exchanges queued so far have run.
  void QueueStep(absl::AnyInvocable<void()> step);
  // Gives every rank the `own` of all.
  void QueueAllGather(std::span<const std::byte> own, absl::AnyInvocable<void(Bytes all)> then);

  // Gives the call an entry, whatever is selected, and logs the rank's first findings. One that is
  // `shared` is made by all ranks, and logged by one.
  void Report(FindingRecord finding, bool shared);
  // Has that entry's buffers saved.
  void KeepBuffers() { ticket_.draft.wants.Add(Wants::Everything()); }

 private:
  void Count(std::span<const std::byte> ballots);

  const Watch& watch_;
  Call call_;
  Timeline::Ticket& ticket_;
  std::vector<Ballot> ballots_;
  std::deque<Exchange> agenda_;
  bool under_way_ = false;  // Its first exchange is.
  Bytes output_;
};

// Each has a file of its own.
void CheckOverflow(Inquiry& inquiry);
void RunBenchmark(Inquiry& inquiry);
void CheckResult(Inquiry& inquiry);
void ProbeGradients(Inquiry& inquiry);
// For the ballot.
double SignAgreement(const Inquiry& inquiry);

}  // namespace sccl::probe
