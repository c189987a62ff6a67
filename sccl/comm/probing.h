// How the precision probe is fitted around a communicator's calls.
#pragma once

#include <deque>
#include <memory>
#include <span>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sccl/comm/blueprint.h"
#include "sccl/comm/request.h"
#include "sccl/engine/host/collectives.h"

namespace sccl {

// Before creation: loads the configuration that the settings name, and applies it to them.
void PlanProbe(Blueprint& blueprint);

// After it: the host communicator of the same ranks on which the checking tasks talk, so that the
// program's own keeps its call numbers and records.
absl::StatusOr<std::shared_ptr<Communicator>> CreateSideline(const Communicator& owner);

// Runs an observation's exchanges on its communicator's sideline. If either fails, both do.
class Exchanges final : public host::Activity {
 public:
  explicit Exchanges(const Request& request);

  host::Progress Advance() override;
  host::Blocker blocker() const override { return running_->blocker(); }
  void Abandon() override;

 private:
  absl::Status Start(const Call& call);

  const Request& request_;
  Communicator& sideline_;
  Request exchange_;
  host::Activity* running_ = nullptr;
};

// The host engine's collectives, one at a time, so that the probe sees each one's own input and
// output. It never blocks either, so one thread can still drive several ranks.
class ProbedCollectives final : public host::Activity {
 public:
  explicit ProbedCollectives(host::Collectives& collectives)
      : Activity(collectives.mesh()), collectives_(collectives) {}

  // The request comes after any that the engine has already, which this then drives too.
  void Queue(const Request& request);
  bool idle() const { return queue_.empty(); }

  host::Progress Advance() override;
  host::Blocker blocker() const override;
  void Abandon() override;

 private:
  enum class Stage { kBefore, kRunning, kExchanging };

  void EnterNextStage();
  void WaitOn(Mesh& next);

  host::Collectives& collectives_;
  std::deque<const Request*> queue_;
  Stage stage_ = Stage::kBefore;  // Of the first.
  std::unique_ptr<Exchanges> exchanges_;
};

// For a send or receive whose buffer is in host memory, before it starts and after it ends.
void BeginProbedTransfer(const Request& request);
void EndProbedTransfer(const Request& request, const absl::Status& status);

// Ends an observation, and tells the sideline of a failure.
void EndObservation(const Request& request, const absl::Status& status);

// While it lives, each communicator's calls among `requests` count as one group.
class ProbedGroup {
 public:
  explicit ProbedGroup(std::span<const Request> requests);
  ProbedGroup(const ProbedGroup&) = delete;
  ProbedGroup& operator=(const ProbedGroup&) = delete;
  ~ProbedGroup();

 private:
  std::span<const Request> requests_;
};

}  // namespace sccl
