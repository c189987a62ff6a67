#include "sccl/probe/timeline.h"

#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sccl/os/process.h"

namespace sccl::probe {
namespace {

struct Timelines {
  std::mutex mutex;
  std::map<int, Timeline> by_rank;
};

Wants WantsOf(const RecordingConfig& task, bool backward, bool saves) {
  const DataMode& mode = task.data_mode;
  if (!(backward ? mode.backward : mode.forward)) return {};
  return {{mode.input, mode.output}, {saves && mode.input, saves && mode.output}, task.summary};
}

}  // namespace

bool SelectsName(const ProbeConfig& config, std::string_view name) {
  return (config.statistics && config.statistics->names.list.Selects(name)) ||
         (config.tensor && config.tensor->names.list.Selects(name)) || config.overflow_check ||
         (config.free_benchmark && config.free_benchmark->names.Selects(name)) ||
         (config.acc_check && config.acc_check->Selects(name)) ||
         (config.grad_probe && config.grad_probe->param_list.Selects(name));
}

Timeline& Timeline::Of(int world_rank) {
  auto& all = PerProcess<Timelines>();
  const std::lock_guard lock(all.mutex);
  const Timeline& process = all.by_rank.try_emplace(-1, -1, 0, false).first->second;
  const std::lock_guard process_lock(process.mutex_);
  return all.by_rank.try_emplace(world_rank, world_rank, process.step_, process.backward_)
      .first->second;
}

void Timeline::ForEach(absl::FunctionRef<void(Timeline&)> visit) {
  OfProcess();
  auto& all = PerProcess<Timelines>();
  const std::lock_guard lock(all.mutex);
  for (auto& [rank, timeline] : all.by_rank) visit(timeline);
}

void Timeline::RestartAll() {
  ForEach([](Timeline& timeline) {
    const std::lock_guard lock(timeline.mutex_);
    timeline.step_ = 0;
    timeline.backward_ = false;
    timeline.order_ = 0;
    timeline.numbers_.clear();
    timeline.in_scope_ = {};
    for (auto& region : timeline.regions_) region = nullptr;
    timeline.memory_ = {};
  });
}

bool Timeline::AnyCalls() {
  bool any = false;
  ForEach([&any](Timeline& timeline) {
    const std::lock_guard lock(timeline.mutex_);
    any |= timeline.order_ != 0;
  });
  return any;
}

int64_t Timeline::step() const {
  const std::lock_guard lock(mutex_);
  return step_;
}

void Timeline::MoveTo(int64_t step) {
  const std::lock_guard lock(mutex_);
  if (step <= step_) return;
  step_ = step;
  backward_ = false;
  numbers_.clear();
  in_scope_ = {};
}

void Timeline::SetDirection(bool backward) {
  const std::lock_guard lock(mutex_);
  backward_ = backward;
}

std::shared_ptr<Region> Timeline::Innermost() const {
  return regions_.empty() ? nullptr : regions_.back();
}

size_t Timeline::depth() const {
  const std::lock_guard lock(mutex_);
  return regions_.size();
}

void Timeline::BeginRegion(std::string_view name) {
  const auto session = rank_ >= 0 ? CurrentSession() : nullptr;
  const std::lock_guard lock(mutex_);
  regions_.push_back(session ? NewRegion(session, absl::StrCat("region.", name)) : nullptr);
}

bool Timeline::EndRegion() {
  const std::lock_guard lock(mutex_);
  if (regions_.empty()) return false;
  regions_.pop_back();
  return true;
}

Timeline::Ticket Timeline::Number(const std::shared_ptr<const Session>& session,
                                  const std::string& stem, std::shared_ptr<Region> region) {
  const ProbeConfig& config = session->config;
  Ticket ticket{.draft = {{session, config.dump_path, step_, rank_}, {}, {}},
                .in_step = config.steps.Selects(step_),
                .backward = backward_};
  ticket.writes = ticket.in_step && config.ranks.Selects(rank_);
  Entry& entry = ticket.draft.entry;
  entry.name = absl::StrCat(stem, ".", numbers_[stem]++, backward_ ? ".backward" : ".forward");
  entry.order = order_++;
  if (region) entry.parent = region->entry.name;
  ticket.draft.region = std::move(region);
  return ticket;
}

// Names are shown to the filters even where nothing is written, so that they count as matched.
Wants Timeline::Select(const Ticket& ticket, std::string_view name) {
  const ProbeConfig& config = ticket.draft.place.session->config;
  Wants wants;
  if (const auto& task = config.statistics; task && task->names.Selects(name, in_scope_[0])) {
    wants.Add(WantsOf(*task, ticket.backward, task->tensor_list.Matches(name)));
  }
  if (const auto& task = config.tensor; task && task->names.Selects(name, in_scope_[1])) {
    wants.Add(WantsOf(*task, ticket.backward, /*saves=*/true));
  }
  return ticket.writes ? wants : Wants();
}

std::shared_ptr<Region> Timeline::NewRegion(const std::shared_ptr<const Session>& session,
                                            const std::string& stem) {
  Ticket ticket = Number(session, stem, Innermost());
  const auto region = std::make_shared<Region>();
  const ProbeLevel level = session->config.level;
  if (level == ProbeLevel::kL0 || level == ProbeLevel::kMix) {
    region->wants = Select(ticket, ticket.draft.entry.name);
  }
  region->place = std::move(ticket.draft.place);
  region->entry = std::move(ticket.draft.entry);
  region->entry.kind = EntryKind::kRegion;
  region->outer = std::move(ticket.draft.region);
  return region;
}

std::shared_ptr<Region> Timeline::NewGroup(const std::shared_ptr<const Session>& session,
                                           const std::string& stem) {
  const std::lock_guard lock(mutex_);
  return NewRegion(session, stem);
}

Timeline::Ticket Timeline::Admit(const std::shared_ptr<const Session>& session,
                                 const std::string& stem, std::shared_ptr<Region> group) {
  const std::lock_guard lock(mutex_);
  Ticket ticket = Number(session, stem, group ? std::move(group) : Innermost());
  Draft& draft = ticket.draft;
  const ProbeLevel level = session->config.level;
  const bool lists_calls = level == ProbeLevel::kL1 || level == ProbeLevel::kMix;
  if (lists_calls) draft.wants = Select(ticket, draft.entry.name);
  for (Region* region = draft.region.get(); region != nullptr; region = region->outer.get()) {
    if (region->place.step == step_) draft.wants.Add(region->wants);
  }
  draft.listed = lists_calls && draft.wants.any();
  return ticket;
}

Wants Timeline::SelectTask(const Ticket& ticket, std::string_view name) {
  const std::lock_guard lock(mutex_);
  return Select(ticket, name);
}

}  // namespace sccl::probe
