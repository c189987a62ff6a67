#include "sccl/probe/observation.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sccl/debug/log.h"
#include "sccl/probe/statistics.h"
#include "sccl/probe/writer.h"

namespace sccl::probe {
namespace {

std::string_view EngineName(Expansion engine) {
  if (engine == Expansion::kProxy) return "proxy";
  if (engine == Expansion::kCopy) return "copy";
  return engine == Expansion::kHost ? "host" : "kernel";
}

std::vector<uint64_t> CountsOf(const std::vector<Block>& blocks) {
  std::vector<uint64_t> counts(blocks.size());
  std::ranges::transform(blocks, counts.begin(), &Block::count);
  return counts;
}

Reading ReadView(const View& view, bool copies) {
  return {true, view.type(), view.count(), Summarize(view),
          copies ? std::make_shared<Bytes>(view.Copy()) : nullptr};
}

// Whether the figures of whole buffers are all that any call can need.
bool OnlySummarizes(const Session& session) {
  const ProbeConfig& config = session.config;
  return config.statistics && !config.statistics->summary.md5 &&
         config.statistics->tensor_list.empty() && !config.tensor && !session.needs_peers() &&
         config.level != ProbeLevel::kL2;
}

}  // namespace

std::shared_ptr<Observation> Observation::Begin(Watch& watch, const Subject& subject) {
  std::shared_ptr<const Session> session = CurrentSession();
  if (session && session->needs_peers() && !watch.has_peers && !std::exchange(watch.warned, true) &&
      watch.position.rank == 0) {
    SCCL_WARN(
        "probe: %s was created before the configuration was loaded, so only the tasks statistics "
        "and tensor see its calls",
        watch.name);
  }
  auto observation = std::make_shared<Observation>(watch, subject, std::move(session));
  observation->SettleNeeds();
  if (observation->exchanges()) return observation;
  if (subject.captured) return observation->session_ ? observation : nullptr;
  const Run& run = *observation->run_;
  const bool any = run.ticket.draft.wants.any() || run.checks.any() || !run.tasks.empty();
  return any ? observation : nullptr;
}

void Observation::SettleNeeds() {
  if (!subject_.captured) {
    overwrites_output_ = run().checks.fixes;
    for (const Side side : kSides) needs_[side] = NeedOf(side);
  } else if (session_) {
    const auto& benchmark = session_->config.free_benchmark;
    overwrites_output_ = benchmark && benchmark->fix;
    needs_.fill(OnlySummarizes(*session_) ? Need::kSummary : Need::kElements);
  }
  if (!subject_.input_ready) needs_[kInput] = Need::kNothing;
}

Observation::Need Observation::NeedOf(Side side) const {
  const Wants& wants = run_->ticket.draft.wants;
  if (run_->checks.any() || !run_->tasks.empty() || wants.needs_copy(side)) return Need::kElements;
  return wants.figures[side] ? Need::kSummary : Need::kNothing;
}

Observation::Run& Observation::run() {
  if (run_) return *run_;
  Run& run = run_.emplace();
  if (!session_ || (subject_.captured && session_ != CurrentSession())) return run;
  const std::string_view operation =
      kOperationNames[static_cast<size_t>(subject_.call.signature.operation)];
  run.ticket = watch_.timeline->Admit(session_, absl::StrCat(watch_.name, ".", operation),
                                      subject_.captured ? nullptr : watch_.group);
  if (!run.ticket.in_step) return run;
  Describe(run.ticket.draft.entry);
  if (watch_.has_peers && subject_.input_ready) {
    run.checks = Checks::Select(run.ticket, subject_.call, *watch_.timeline);
  }
  if (session_->config.level == ProbeLevel::kL2) SelectTasks();
  return run;
}

void Observation::Describe(Entry& entry) const {
  constexpr std::string_view kDeterminism[] = {"false", "true", "strict"};
  const Call& call = subject_.call;
  entry.communicator = watch_.name;
  entry.communicator_id = watch_.id;
  entry.rank = watch_.position.rank;
  entry.ranks = watch_.position.size;
  entry.operation = call.signature.operation;
  entry.count = call.signature.count;
  if (call.info().reduces) entry.op = call.signature.op;
  if (call.info().rooted() || call.info().pairwise) entry.root = call.signature.root;
  if (call.info().pairwise) entry.tag = static_cast<int>(call.signature.tag);
  if (entry.op == ReduceOp::kPreMulSum && call.factor_address == nullptr)
    entry.factor = call.factor;
  if (call.extras != nullptr) {
    entry.send_counts = CountsOf(call.extras->input_blocks);
    entry.recv_counts = CountsOf(call.extras->output_blocks);
    entry.label = call.extras->tag;
  }
  if (subject_.itinerary != nullptr) entry.algorithm = subject_.itinerary->algorithm;
  entry.engine = EngineName(subject_.engine);
  entry.deterministic = kDeterminism[static_cast<size_t>(watch_.determinism)];
}

void Observation::SelectTasks() {
  const Draft& whole = run_->ticket.draft;
  std::map<std::string_view, int> numbers;
  for (Subtask& ranges : SubtasksOf(subject_.call, subject_.itinerary)) {
    std::string name =
        absl::StrCat(whole.entry.name, ".", ranges.kind, ".", numbers[ranges.kind]++);
    const Wants wants = watch_.timeline->SelectTask(run_->ticket, name);
    if (!wants.any()) continue;
    Draft draft{whole.place, whole.entry, wants, /*listed=*/true};
    draft.entry.kind = EntryKind::kTask;
    draft.entry.parent = std::exchange(draft.entry.name, std::move(name));
    run_->tasks.push_back({std::move(ranges), std::move(draft)});
  }
}

void Observation::Read(Side side, const Call& on_host) {
  Run& run = this->run();
  Draft& draft = run.ticket.draft;
  run.on_host = on_host;
  if (needs_[side] == Need::kNothing || NeedOf(side) == Need::kNothing) return;
  if (side == kInput && on_host.factor_address != nullptr)
    draft.entry.factor = on_host.ReadFactor();
  if (!HasSide(on_host, watch_.position.rank, side)) return;
  const View whole = View::Of(on_host, watch_.position, side);
  if (draft.wants.figures[side] || run.checks.any()) {
    draft.readings[side] = ReadView(whole, run.checks.any() || draft.wants.needs_copy(side));
  }
  for (auto& [ranges, task] : run.tasks) {
    if (ranges.blocks[side].empty() || !task.wants.figures[side]) continue;
    View part(whole.type());
    for (const Block block : ranges.blocks[side]) {
      part.Append(side == kInput ? on_host.input : on_host.output, block);
    }
    task.readings[side] = ReadView(part, task.wants.needs_copy(side));
  }
}

void Observation::Note(Side side, const Summary& summary) {
  const View view = View::Of(subject_.call, watch_.position, side);
  run().ticket.draft.readings[side] = {HasSide(subject_.call, watch_.position.rank, side),
                                       view.type(), view.count(), summary};
}

const Call* Observation::NextExchange() {
  Run& run = this->run();
  if (!exchanges() && !run.checks.any()) return nullptr;
  if (!run.inquiry) {
    Call call = subject_.call;
    call.output = run.on_host.output;
    run.inquiry = std::make_unique<Inquiry>(watch_, call, run.ticket, run.checks);
  }
  return run.inquiry->NextExchange();
}

void Observation::End(const absl::Status& status) {
  Run& run = this->run();
  // A send is checked by this rank alone.
  if (status.ok() && subject_.call.info().pairwise) NextExchange();
  run.inquiry = nullptr;
  Draft& draft = run.ticket.draft;
  if (const int* source = subject_.call.source;
      source != nullptr && status.ok() && draft.entry.root == kAnySource) {
    draft.entry.root = *source;
  }
  const auto post = [&status](Draft& finished) {
    finished.entry.error = status.message();
    if (!status.ok()) finished.readings[kOutput] = {};
    Post(std::move(finished));
  };
  if (run.ticket.writes && draft.wants.any()) post(draft);
  for (Task& task : run.tasks) post(task.draft);
  run_.reset();
  // The program may be about to end, without the chance to do more.
  if (!status.ok()) Writer::Get().Flush();
}

}  // namespace sccl::probe
