// The probe's work on one call. Whoever runs the call tells it of the input, then of the output,
// then runs its exchanges, and ends it.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "absl/status/status.h"
#include "sccl/alg/itinerary.h"
#include "sccl/config/settings.h"
#include "sccl/probe/inquiry.h"
#include "sccl/probe/subtasks.h"
#include "sccl/probe/timeline.h"
#include "sccl/probe/watch.h"

namespace sccl::probe {

// For one thread at a time.
class Observation {
 public:
  // The pointers must stay valid until the last End.
  struct Subject {
    Call call;
    const Itinerary* itinerary;  // Null for a send or receive.
    Expansion engine;
    bool captured;     // It runs at each replay of a graph, and gets its name then.
    bool input_ready;  // False if a kernel is to produce the input while the call runs.
  };

  enum class Need { kNothing, kSummary, kElements };

  // Names a call that is certain to be run. Null if there is nothing to do for it.
  static std::shared_ptr<Observation> Begin(Watch& watch, const Subject& subject);

  Observation(const Watch& watch, const Subject& subject, std::shared_ptr<const Session> session)
      : watch_(watch), subject_(subject), session_(std::move(session)) {}

  // These three do not change, and are for any thread.
  Need need(Side side) const { return needs_[side]; }
  bool exchanges() const { return watch_.has_peers && !subject_.call.info().pairwise; }
  bool overwrites_output() const { return overwrites_output_; }

  // `on_host` is the call with that side in host memory, where an output must stay until End.
  void Read(Side side, const Call& on_host);
  // In place of that, if the need is kSummary.
  void Note(Side side, const Summary& summary);

  // A call to run on the probe's own communicator before this is asked again, or null.
  const Call* NextExchange();

  // With the call's failure, if it has failed.
  void End(const absl::Status& status);

 private:
  struct Task {
    Subtask ranges;
    Draft draft;
  };

  // One run of the call.
  struct Run {
    Timeline::Ticket ticket;
    Checks checks;
    std::vector<Task> tasks;
    Call on_host;
    std::unique_ptr<Inquiry> inquiry;
  };

  Run& run();
  void Describe(Entry& entry) const;
  void SelectTasks();
  Need NeedOf(Side side) const;
  void SettleNeeds();

  const Watch& watch_;
  const Subject subject_;
  const std::shared_ptr<const Session> session_;  // Null if it only answers the other ranks.
  std::array<Need, 2> needs_ = {};
  bool overwrites_output_ = false;
  std::optional<Run> run_;
};

}  // namespace sccl::probe
