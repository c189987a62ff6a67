#include "sccl/comm/probing.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "sccl/comm/communicator.h"
#include "sccl/core/status.h"
#include "sccl/os/clock.h"
#include "sccl/probe/control.h"
#include "sccl/probe/observation.h"

namespace sccl {

using host::Progress;

void PlanProbe(Blueprint& blueprint) {
  if (!blueprint.settings.ok()) return;
  if (const absl::Status loaded = probe::LoadAsSet(*blueprint.settings); !loaded.ok()) {
    blueprint.settings = loaded;
    return;
  }
  blueprint.probe = probe::CurrentSession();
  Settings& settings = *blueprint.settings;
  if (!blueprint.probe || !blueprint.probe->config.is_deterministic ||
      settings.determinism != Determinism::kFalse) {
    return;
  }
  settings.determinism = Determinism::kTrue;
  std::ranges::find(settings.values, "SCCL_DETERMINISTIC", &SettingValue::name)->value = "true";
}

absl::StatusOr<std::shared_ptr<Communicator>> CreateSideline(const Communicator& owner) {
  Blueprint blueprint = owner.blueprint();
  blueprint.site = owner.SiteWithin("probe", 0);
  blueprint.device = kHostDevice;
  blueprint.name += "/probe";
  blueprint.is_world = blueprint.watches_peers = blueprint.outlives_leader = false;
  blueprint.crowded = owner.wiring().geography.media.crowded;
  blueprint.probe = nullptr;
  blueprint.is_sideline = true;
  blueprint.settings->entry_log = blueprint.settings->task_records = false;
  blueprint.interruption = [&owner, &outer = owner.blueprint().interruption] {
    absl::Status status = owner.AsyncError();
    if (outer) status.Update(outer());
    return status;
  };
  return Communicator::Create(std::move(blueprint));
}

Exchanges::Exchanges(const Request& request)
    : Activity(*request.communicator->sideline()->wiring().mesh),
      request_(request),
      sideline_(*request.communicator->sideline()) {}

absl::Status Exchanges::Start(const Call& call) {
  exchange_ = {};
  SCCL_RETURN_IF_ERROR(sideline_.Prepare(call, exchange_));
  sideline_.Accept(exchange_);
  Activities activities;
  SCCL_RETURN_IF_ERROR(sideline_.Enlist(exchange_, activities));
  running_ = activities[0];
  return absl::OkStatus();
}

Progress Exchanges::Advance() {
  for (Progress so_far = Progress::kBlocked;; so_far = Progress::kMoved) {
    absl::Status status;
    if (running_ == nullptr) {
      const Call* const call = request_.observation->NextExchange();
      if (call == nullptr) return Progress::kDone;
      status = Start(*call);
    }
    const Progress progress = status.ok() ? running_->Advance() : Progress::kFailed;
    if (progress != Progress::kDone) {
      status.Update(request_.communicator->board().failure());
      if (status.ok()) return std::max(progress, so_far);
      sideline_.board().Fail(status).IgnoreError();
      return Progress::kFailed;
    }
    running_ = nullptr;
  }
}

// The owner's account of a death or a failure is in the program's call numbers, and is about to
// come.
void Exchanges::Abandon() {
  constexpr absl::Duration kGrace = absl::Milliseconds(100);
  if (running_ != nullptr) running_->Abandon();
  const Communicator& owner = *request_.communicator;
  for (const auto deadline = Uptime() + kGrace; owner.AsyncError().ok() && Uptime() < deadline;) {
    absl::SleepFor(absl::Milliseconds(1));
  }
  absl::Status cause = owner.AsyncError();
  const absl::Status seen = sideline_.board().failure();
  cause.Update({seen.code(), absl::StrCat("while the probe checked ", request_.call.Describe(),
                                          ", in calls of its own: ", seen.message())});
  owner.board().Fail(cause).IgnoreError();
}

void ProbedCollectives::Queue(const Request& request) {
  if (idle()) MoveTo(collectives_.mesh());
  queue_.push_back(&request);
}

// The driver will end only the wait that is on the mesh where it finds the activity.
void ProbedCollectives::WaitOn(Mesh& next) {
  if (&next == &mesh()) return;
  RankEntry& own = mesh().board().own();
  own.doorbell().Disarm();
  own.EndWait();
  MoveTo(next);
}

void ProbedCollectives::EnterNextStage() {
  const Request& request = *queue_.front();
  probe::Observation* const observation = request.observation.get();
  if (stage_ == Stage::kBefore) {
    if (observation != nullptr) observation->Read(probe::kInput, request.call);
    collectives_.Queue({request.call, &request.prepared->plan, request.scratch},
                       /*independent=*/false);
    stage_ = Stage::kRunning;
    return;
  }
  if (stage_ == Stage::kRunning && observation != nullptr) {
    observation->Read(probe::kOutput, request.call);
    if (observation->exchanges()) {
      exchanges_ = std::make_unique<Exchanges>(request);
      WaitOn(exchanges_->mesh());
      stage_ = Stage::kExchanging;
      return;
    }
  }
  exchanges_ = nullptr;
  WaitOn(collectives_.mesh());
  if (observation != nullptr) observation->End(absl::OkStatus());
  queue_.pop_front();
  stage_ = Stage::kBefore;
}

Progress ProbedCollectives::Advance() {
  for (Progress so_far = Progress::kBlocked; !idle(); so_far = Progress::kMoved) {
    const Progress progress = exchanges_ ? exchanges_->Advance() : collectives_.Advance();
    if (progress != Progress::kDone) return std::max(progress, so_far);
    EnterNextStage();
  }
  return Progress::kDone;
}

host::Blocker ProbedCollectives::blocker() const {
  return exchanges_ ? exchanges_->blocker() : collectives_.blocker();
}

void ProbedCollectives::Abandon() {
  if (exchanges_) std::exchange(exchanges_, nullptr)->Abandon();
  MoveTo(collectives_.mesh());
  collectives_.Abandon();
  stage_ = Stage::kBefore;
  for (const Request* request : std::exchange(queue_, {})) {
    if (request->observation) EndObservation(*request, collectives_.mesh().board().failure());
  }
}

void BeginProbedTransfer(const Request& request) {
  if (request.observation) request.observation->Read(probe::kInput, request.call);
}

void EndProbedTransfer(const Request& request, const absl::Status& status) {
  if (!request.observation || !request.call.info().pairwise) return;
  if (status.ok()) request.observation->Read(probe::kOutput, request.call);
  EndObservation(request, status);
}

void EndObservation(const Request& request, const absl::Status& status) {
  const Communicator* const sideline = request.communicator->sideline();
  if (!status.ok() && sideline != nullptr) sideline->board().Fail(status).IgnoreError();
  request.observation->End(status);
}

ProbedGroup::ProbedGroup(std::span<const Request> requests) {
  const auto session = requests.size() > 1 && probe::IsOn() ? probe::CurrentSession() : nullptr;
  if (!session) return;
  requests_ = requests;
  for (const Request& request : requests) {
    probe::Watch& watch = request.communicator->watch();
    const auto calls = [&] {
      return std::ranges::count(requests, request.communicator, &Request::communicator);
    };
    if (!watch.group && calls() > 1) {
      watch.group = watch.timeline->NewGroup(session, watch.name + ".group");
    }
  }
}

ProbedGroup::~ProbedGroup() {
  for (const Request& request : requests_) request.communicator->watch().group = nullptr;
}

}  // namespace sccl
