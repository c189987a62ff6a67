#include "sccl/probe/inquiry.h"

#include <cstring>
#include <memory>
#include <utility>

#include "sccl/debug/log.h"

namespace sccl::probe {
namespace {

constexpr int64_t kMostLogged = 10;

// In the order in which they run, which is that of a ballot's bits.
constexpr std::pair<bool Checks::*, void (*)(Inquiry&)> kTasks[] = {
    {&Checks::overflow, CheckOverflow},
    {&Checks::gradients, ProbeGradients},
    {&Checks::accuracy, CheckResult},
    {&Checks::benchmark, RunBenchmark}};

bool WantsMoreOverflows(const ProbeConfig& config, Timeline& timeline) {
  const int64_t most = config.overflow_check->overflow_nums;
  return most < 0 || timeline.WithMemory([](auto& memory) { return memory.overflows; }) < most;
}

std::vector<Block> Packed(std::vector<Block> blocks) {
  uint64_t end = 0;
  for (Block& block : blocks) block.offset = std::exchange(end, end + block.count);
  return blocks;
}

}  // namespace

Checks Checks::Select(const Timeline::Ticket& ticket, const Call& call, Timeline& timeline) {
  const ProbeConfig& config = ticket.draft.place.session->config;
  const Entry& entry = ticket.draft.entry;
  const bool floats = InfoOf(call.signature.output_type).kind == TypeKind::kFloat;
  Checks checks;
  checks.overflow = config.overflow_check && floats && entry.operation != Operation::kRecv &&
                    WantsMoreOverflows(config, timeline);
  if (call.info().pairwise || entry.operation == Operation::kBarrier) return checks;
  if (const auto& task = config.free_benchmark) {
    checks.benchmark = task->names.Selects(entry.name) && task->backward == ticket.backward;
    checks.fixes = checks.benchmark && task->fix;
  }
  checks.accuracy = config.acc_check && config.acc_check->Selects(entry.name);
  if (const auto& task = config.grad_probe; task && floats && call.info().reduces) {
    checks.gradients = task->param_list.Selects(entry.name) ||
                       (!entry.label.empty() && task->param_list.Matches(entry.label));
  }
  return checks;
}

Inquiry::Inquiry(const Watch& watch, const Call& call, Timeline::Ticket& ticket, Checks checks)
    : watch_(watch), call_(call), ticket_(ticket) {
  const auto& readings = draft().readings;
  Ballot own{.digest = checks.any() ? config().digest : 0,
             .signature = call.signature,
             .summaries = {readings[kInput].summary, readings[kOutput].summary},
             .factor = draft().entry.factor.value_or(0),
             .agreement = checks.gradients ? SignAgreement(*this) : -1,
             .world_rank = watch.timeline->rank(),
             .checks = 0};
  // Calls that were queued before this one may have had the last finding.
  checks.overflow = checks.overflow && WantsMoreOverflows(config(), *watch.timeline);
  for (size_t i = 0; i < std::size(kTasks); ++i)
    own.checks |= checks.*kTasks[i].first ? 1U << i : 0;
  const auto bytes = std::as_bytes(std::span(&own, 1));
  if (call.info().pairwise) {
    Count(bytes);
  } else {
    QueueAllGather(bytes, [this](const Bytes& all) { Count(all); });
  }
}

void Inquiry::Count(std::span<const std::byte> ballots) {
  ballots_.resize(ballots.size() / sizeof(Ballot));
  std::memcpy(ballots_.data(), ballots.data(), ballots.size());
  uint32_t unanimous = UINT32_MAX;
  for (const Ballot& ballot : ballots_) {
    // Ranks that only sent may have made different calls, which their communicator will report.
    const bool alike = ballot.digest == ballots_[0].digest && ballot.signature == call_.signature;
    unanimous &= alike ? ballot.checks : 0;
  }
  for (size_t i = 0; i < std::size(kTasks); ++i) {
    if ((unanimous >> i & 1) != 0) kTasks[i].second(*this);
  }
}

const Call* Inquiry::NextExchange() {
  if (std::exchange(under_way_, false)) {
    agenda_.front().then(std::move(output_));
    agenda_.pop_front();
  }
  if (agenda_.empty()) return nullptr;
  Exchange& next = agenda_.front();
  output_.assign(next.output_bytes, std::byte());
  next.call.output = output_.data();
  next.call.extras = &next.extras;
  under_way_ = true;
  return &next.call;
}

Elements Inquiry::elements(Side side) const {
  const SharedBytes& copy = draft().readings[side].copy;
  return {side == kInput ? call_.signature.type : call_.signature.output_type,
          copy ? std::span(*copy) : std::span<const std::byte>()};
}

Inquiry::Exchange Inquiry::Repeat() const {
  Exchange exchange{{.signature = call_.signature,
                     .input = elements(kInput).bytes.data(),
                     .factor = draft().entry.factor.value_or(0)},
                    {},
                    elements(kOutput).bytes.size(),
                    nullptr};
  if (call_.extras != nullptr) {
    exchange.extras.input_blocks = Packed(call_.extras->input_blocks);
    exchange.extras.output_blocks = Packed(call_.extras->output_blocks);
    exchange.extras.algorithm = call_.extras->algorithm;
  }
  return exchange;
}

void Inquiry::QueueStep(absl::AnyInvocable<void()> step) {
  // The agenda holds at least the exchange whose result is being looked at.
  auto& last = agenda_.back().then;
  if (agenda_.size() == 1) return step();
  last = [first = std::move(last), step = std::move(step)](Bytes output) mutable {
    first(std::move(output));
    step();
  };
}

void Inquiry::QueueAllGather(std::span<const std::byte> own,
                             absl::AnyInvocable<void(Bytes all)> then) {
  auto kept = std::make_unique<Bytes>(own.begin(), own.end());
  const Call call{.signature = {.count = own.size(), .operation = Operation::kAllGather},
                  .input = kept->data()};
  Queue({call,
         {},
         own.size() * watch_.position.size,
         [kept = std::move(kept), then = std::move(then)](Bytes all) mutable {
           then(std::move(all));
         }});
}

void Inquiry::Report(FindingRecord finding, bool shared) {
  Draft& draft = ticket_.draft;
  if (!shared || watch_.position.rank == 0) {
    const int64_t logged =
        watch_.timeline->WithMemory([](auto& memory) { return ++memory.logged; });
    if (logged <= kMostLogged) {
      SCCL_WARN("probe: %s: step %d, %s: %s%s", finding.task, draft.place.step, draft.entry.name,
                finding.message, logged == kMostLogged ? " (later findings are not logged)" : "");
    }
  }
  draft.entry.findings.push_back(std::move(finding));
  draft.listed = true;
  draft.wants.Add({.figures = {true, true}, .mode = SummaryMode()});
}

}  // namespace sccl::probe
