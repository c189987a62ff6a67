#include "sccl/engine/host/execution.h"

#include <algorithm>
#include <cstring>

#include "sccl/dfx/verdict.h"
#include "sccl/engine/host/pacing.h"
#include "sccl/kernels/float_mode.h"

namespace sccl::host {

using shm::Protocol;

uint64_t ReadFactor(const Call& call) {
  uint64_t factor = call.factor;
  if (call.factor_address != nullptr) {
    std::memcpy(&factor, call.factor_address, SizeOf(call.signature.type));
  }
  return factor;
}

void Execution::Start(const Job& job, uint64_t number) {
  job_ = job;
  signature_ = job.call.signature;
  signature_.sequence = static_cast<uint32_t>(number);
  factor_ = ReadFactor(job.call);
  in_place_ = job.call.input == job.call.output;
  has_lent_ = false;
  tick_ = 0;
  step_ = 0;
  ready_ports_ = 0;
  past_first_sends_ = false;
  ports_.clear();
  ports_.resize(job.plan->ports.size());
  const size_t ranks = mesh_->board().position().size;
  sources_.resize(ranks);
  destinations_.resize(ranks);
  factors_.resize(ranks);
}

Progress Execution::Advance(bool sends_only) {
  const Plan& plan = *job_.plan;
  Progress so_far = Progress::kBlocked;
  for (; tick_ < plan.ticks; ++tick_, step_ = 0) {
    for (; step_ < plan.steps.size(); ++step_) {
      const Plan::Step& step = plan.steps[step_];
      const uint64_t index = tick_ - step.first_tick;
      if (index >= step.chunks) continue;
      past_first_sends_ |= step.receives;
      if (sends_only && step.receives) return so_far;
      const Progress progress = RunChunk(step, index);
      if (progress != Progress::kDone) return std::max(progress, so_far);
      so_far = Progress::kMoved;
    }
    // A long run reports now and then, so that Drive sees failures and serves other work.
    if (tick_ % 64 == 63 && so_far == Progress::kMoved) return so_far;
  }
  past_first_sends_ = true;
  return !has_lent_ || LoansReturned() ? Progress::kDone : so_far;
}

Progress Execution::RunChunk(const Plan::Step& step, uint64_t index) {
  const uint64_t begin = index * step.chunk_length;
  const uint64_t length = std::min(step.chunk_length, step.length - begin);
  const bool fits_header = length * step.destination_unit <= step.inline_bytes;
  const Chunk chunk{index, begin, length, fits_header ? Protocol::kInline : Protocol::kStaged};
  signature_.count = step.signed_count;

  for (; ready_ports_ < step.source_count + step.destination_count; ++ready_ports_) {
    const uint32_t port = step.first_port + ready_ports_;
    if (job_.plan->ports[port].link == nullptr) continue;
    blocked_on_ = job_.plan->ports[port].peer;
    const Progress progress = ready_ports_ < step.source_count
                                  ? AwaitSource(step, port)
                                  : AwaitDestination(step, port, chunk);
    if (progress != Progress::kDone) return progress;
  }
  ready_ports_ = 0;

  bool borrows = false;
  if (!LocateSources(step, chunk, borrows)) return Progress::kFailed;
  const int destination_count = LocateDestinations(step, chunk);
  const Plan::Port& first = job_.plan->ports[step.first_port + step.source_count];
  // Data that is overwritten in place is in the cache already.
  const bool bypass_cache =
      job_.plan->bypass_cache && !in_place_ && first.link == nullptr &&
      destinations_[0] == job_.call.output + first.offset + begin * step.destination_unit;
  const auto compute = [&] {
    if (destination_count == 0) return;
    const StandardFloatMode mode;
    step.kernel({sources_.data(), destinations_.data(), step.source_count, destination_count,
                 length, factors_.data(), bypass_cache});
  };
  if (!borrows) {
    compute();
  } else if (!mesh_->loans().WhileLoansStand(compute)) {
    return Progress::kFailed;
  }
  Commit(step, chunk);
  return Progress::kDone;
}

Progress Execution::AwaitSource(const Plan::Step& step, uint32_t port) {
  PortState& state = ports_[port];
  if (state.borrowed) return Progress::kDone;
  const auto& [link, offset, peer] = job_.plan->ports[port];
  shm::Header* const header = link->Peek();
  if (header == nullptr) return Progress::kBlocked;
  if (header->signature != signature_) [[unlikely]] {
    FailOnSignature(mesh_->board(), peer, signature_, header->signature).IgnoreError();
    return Progress::kFailed;
  }
  if (step.reduces && signature_.op == ReduceOp::kPreMulSum) {
    std::memcpy(&state.factor, &header->payload[kFactorOffset], sizeof(state.factor));
  }
  if (header->route.protocol != Protocol::kLoan) {
    state.header = header;
    return Progress::kDone;
  }
  absl::StatusOr<shm::Borrowed> borrowed = mesh_->loans().Borrow(peer, shm::LoanIn(*header));
  if (!borrowed.ok()) return Progress::kFailed;
  state.borrowed = *std::move(borrowed);
  link->Consume(*header);
  return Progress::kDone;
}

Progress Execution::AwaitDestination(const Plan::Step& step, uint32_t port, const Chunk& chunk) {
  PortState& state = ports_[port];
  if (state.lent) return Progress::kDone;
  const auto& [link, offset, peer] = job_.plan->ports[port];
  const bool source_lasts = !(in_place_ && job_.plan->overwrites_what_it_sends);
  if (chunk.index == 0 && !step.receives && source_lasts) {
    const std::byte* const range = job_.call.input + job_.plan->ports[step.first_port].offset;
    if (const auto loan = mesh_->loans().Offer(peer, range, step.length, step.sends_raw)) {
      if (!link->CanSend(Protocol::kLoan)) return Progress::kBlocked;
      shm::PutLoan(*loan, link->Prepare(Protocol::kLoan));
      Send(step, *link);
      state.lent = has_lent_ = true;
      state.loan_number = link->loans_made();
      return Progress::kDone;
    }
  }
  return link->CanSend(chunk.protocol) ? Progress::kDone : Progress::kBlocked;
}

bool Execution::LocateSources(const Plan::Step& step, const Chunk& chunk, bool& borrows) {
  const size_t offset = chunk.begin * step.source_unit;
  for (uint32_t i = 0; i < step.source_count; ++i) {
    const Plan::Port& port = job_.plan->ports[step.first_port + i];
    const PortState& state = ports_[step.first_port + i];
    factors_[i] = port.link == nullptr ? factor_ : state.factor;
    if (port.link == nullptr) {
      sources_[i] = job_.call.input + port.offset + offset;
    } else if (!state.borrowed) {
      sources_[i] = port.link->Data(*state.header);
    } else if (state.borrowed->data != nullptr) {
      sources_[i] = state.borrowed->data + offset;
      borrows = true;
    } else if (!FetchSource(step, chunk, i)) {
      return false;
    }
  }
  return true;
}

bool Execution::FetchSource(const Plan::Step& step, const Chunk& chunk, uint32_t source) {
  PortState& state = ports_[step.first_port + source];
  const shm::Borrowed& range = *state.borrowed;
  if (step.reduces) {
    std::byte* const slot = job_.scratch + source * step.chunk_length * step.source_unit;
    sources_[source] = slot;
    return mesh_->loans()
        .Fetch(range, chunk.begin * step.source_unit, slot, chunk.length * step.source_unit)
        .ok();
  }
  // A copy lands in the output, and runs ahead unless that would overwrite what is yet to be sent.
  std::byte* const output = job_.call.output + job_.plan->ports[step.first_port + 1].offset;
  sources_[source] = output + chunk.begin;
  if (state.fetched > chunk.begin) return true;
  const bool may_run_ahead = !(in_place_ && job_.plan->overwrites_what_it_sends);
  const size_t bytes =
      may_run_ahead ? std::min(kFetchBytes, step.length - chunk.begin) : chunk.length;
  state.fetched += bytes;
  return mesh_->loans().Fetch(range, chunk.begin, output + chunk.begin, bytes).ok();
}

int Execution::LocateDestinations(const Plan::Step& step, const Chunk& chunk) {
  int count = 0;
  const uint32_t first = step.first_port + step.source_count;
  for (uint32_t i = first; i < first + step.destination_count; ++i) {
    const Plan::Port& port = job_.plan->ports[i];
    if (port.link == nullptr) {
      std::byte* const range = job_.call.output + port.offset + chunk.begin * step.destination_unit;
      if (step.reduces || range != sources_[0]) destinations_[count++] = range;
    } else if (!ports_[i].lent) {
      destinations_[count++] = port.link->Data(port.link->Prepare(chunk.protocol));
    }
  }
  return count;
}

void Execution::Commit(const Plan::Step& step, const Chunk& chunk) {
  const uint32_t first_destination = step.first_port + step.source_count;
  for (uint32_t i = first_destination; i < first_destination + step.destination_count; ++i) {
    shm::Link* const link = job_.plan->ports[i].link;
    if (link != nullptr && !ports_[i].lent) Send(step, *link);
  }
  for (uint32_t i = step.first_port; i < first_destination; ++i) {
    shm::Link* const link = job_.plan->ports[i].link;
    if (link == nullptr) continue;
    if (!ports_[i].borrowed) {
      link->Consume(*ports_[i].header);
    } else if (chunk.index + 1 == step.chunks) {
      ports_[i].borrowed.reset();
      link->ReturnLoan();
    }
  }
}

void Execution::Send(const Plan::Step& step, shm::Link& link) {
  if (step.sends_raw && signature_.op == ReduceOp::kPreMulSum) {
    std::memcpy(&link.outgoing().payload[kFactorOffset], &factor_, sizeof(factor_));
  }
  link.Send(signature_);
}

bool Execution::LoansReturned() {
  for (size_t i = 0; i < ports_.size(); ++i) {
    const Plan::Port& port = job_.plan->ports[i];
    if (ports_[i].lent && !port.link->LoansReturned(ports_[i].loan_number)) {
      blocked_on_ = port.peer;
      return false;
    }
  }
  return true;
}

}  // namespace sccl::host
