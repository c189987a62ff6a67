#include "sccl/alg/check/memory.h"

#include <algorithm>

namespace sccl {
namespace {

using Place = Endpoint::Place;

// Far more than a call that is verified on symbols needs.
constexpr uint64_t kMostScratch = 1 << 22;

bool IsCopyToOutput(const Schedule& schedule, const Step& step) {
  return !step.reduces() && schedule.Sources(step)[0].place == Place::kInput &&
         schedule.Destinations(step)[0].place == Place::kOutput;
}

}  // namespace

SymbolicMemory::SymbolicMemory(const Call& call, Position position, uint64_t advance, bool in_place)
    : advance_(advance) {
  const OperationInfo& info = call.info();
  const int rank = position.rank;
  std::vector<Block> inputs, outputs;
  for (int peer = 0; peer < position.size; ++peer) {
    if (call.HasInput(rank) && (peer == 0 || info.split_input))
      inputs.push_back(call.InputBlock(rank, peer));
    if (call.HasOutput(rank) && (peer == 0 || info.split_output))
      outputs.push_back(call.OutputBlock(rank, peer));
  }
  const auto end_of = [](std::span<const Block> blocks) {
    uint64_t end = 0;
    for (const Block& block : blocks) end = std::max(end, block.offset + block.count);
    return end;
  };
  if (in_place && !inputs.empty() && !outputs.empty() &&
      (!info.split_input || !info.split_output || inputs == outputs)) {
    // A rank's own block is at one address in both buffers.
    const uint64_t in = call.InputBlock(rank, rank).offset;
    const uint64_t out = call.OutputBlock(rank, rank).offset;
    input_start_ = std::max(in, out) - in;
    output_start_ = std::max(in, out) - out;
  } else {
    output_start_ = end_of(inputs);
  }
  buffers_.resize(std::max(input_start_ + end_of(inputs), output_start_ + end_of(outputs)));
  for (int block = 0; block < std::ssize(inputs); ++block) {
    for (uint32_t column = 0; column < inputs[block].count; ++column) {
      Cell& cell = buffers_[input_start_ + inputs[block].offset + column];
      cell.value = {rank, block, column};
      cell.input = true;
    }
  }
  for (const Block& block : outputs) {
    for (uint64_t i = 0; i < block.count; ++i)
      buffers_[output_start_ + block.offset + i].output = true;
  }
}

const char* SymbolicMemory::Locate(const Access& access, bool writes) {
  const Place place = access.range.place;
  const bool scratch = place == Place::kPartials || place == Place::kSpare;
  const Extent run = {access.range.offset, access.step.count};
  const std::span<const Extent> extents =
      access.range.extent_count == 0 ? std::span(&run, 1) : access.schedule.Extents(access.range);
  const uint64_t start =
      scratch ? 0
              : access.segment * advance_ + (place == Place::kInput ? input_start_ : output_start_);
  cells_.clear();
  for (const Extent& extent : extents) {
    for (uint64_t i = 0; i < extent.count * extent.repeats; ++i) {
      const uint64_t at =
          start + extent.offset + i / extent.count * extent.stride + i % extent.count;
      if (at >= (scratch ? kMostScratch : buffers_.size())) return "goes beyond a buffer";
      std::deque<Cell>& pool = place == Place::kPartials ? partials_ : spare_;
      if (scratch && at >= pool.size()) pool.resize(at + 1);
      Cell& cell = scratch ? pool[at] : buffers_[at];
      if (!scratch && !(place == Place::kInput ? cell.input : cell.output))
        return "goes outside its blocks";
      if (cell.segment != access.segment) {
        // Segments run at the same time, each with scratch of its own.
        if (scratch) cell = {};
        if (cell.segment != kUntouched && (writes || cell.changed))
          return "touches an element that another segment touches";
        cell.segment = access.segment;
      }
      cells_.push_back(&cell);
    }
  }
  return nullptr;
}

const char* SymbolicMemory::Load(const Access& access, std::vector<Symbol>& values) {
  if (const char* flaw = Locate(access, false)) return flaw;
  values.clear();
  for (const Cell* cell : cells_) {
    if (access.range.place == Place::kInput && cell->changed)
      return "reads input that it has overwritten";
    if (cell->value.tree == Symbol::kUnset ||
        (access.range.place == Place::kOutput && !cell->result))
      return "reads what it has not written";
    values.push_back(cell->value);
  }
  return nullptr;
}

const char* SymbolicMemory::Read(const Access& access, std::vector<Symbol>& values) {
  if (const char* flaw = Load(access, values)) return flaw;
  const Step& step = access.step;
  for (uint64_t i = 0; i < cells_.size(); ++i) {
    Cell& cell = *cells_[i];
    if (access.range.place != Place::kInput && cell.written.step->round == step.round)
      return "reads what another step of the round writes";
    const bool again = cell.read.step != nullptr && cell.read.step->round == step.round;
    cell.read = {&step, again ? kSeveral : i};
  }
  return nullptr;
}

const char* SymbolicMemory::Send(const Access& access, std::span<const int> messages,
                                 std::vector<Symbol>& values) {
  if (const char* flaw = Load(access, values)) return flaw;
  const Step& step = access.step;
  for (uint64_t i = 0; i < cells_.size(); ++i) {
    Cell& cell = *cells_[i];
    if (access.range.place == Place::kOutput && cell.copied &&
        cell.written.step->round == step.round) {
      return "sends what the same round copies from the input";
    }
    const bool differs = cell.sent.step != nullptr && cell.sent.step->round == step.round &&
                         (cell.sent.index != i || cell.sent.step->count != step.count);
    cell.sent = {&step, differs ? kSeveral : i};
  }
  if (latest_send_ == nullptr || latest_send_->round != step.round ||
      latest_segment_ != access.segment)
    sent_.clear();
  latest_send_ = &step;
  latest_segment_ = access.segment;
  for (const int message : messages) {
    if (!cells_.empty()) sent_.push_back({cells_[0], message});
  }
  return nullptr;
}

const char* SymbolicMemory::Write(const Access& access, std::span<const Symbol> values,
                                  Traffic::Indices& trailed) {
  if (const char* flaw = Locate(access, true)) return flaw;
  const Step& step = access.step;
  const bool copies = IsCopyToOutput(access.schedule, step);
  static constexpr char kInexact[] = "overwrites a part of what the round before sends";
  uint64_t overwritten = 0;
  for (uint64_t i = 0; i < cells_.size(); ++i) {
    Cell& cell = *cells_[i];
    if (cell.result) return "writes an element of the output twice";
    if (cell.written.step != nullptr && cell.written.step->round == step.round)
      return "writes an element twice in one round";
    cell.result = access.range.place == Place::kOutput;
    cell.copied = copies;
    cell.written = {&step, i};
    if (copies && cell.value == values[i]) continue;  // In place.

    const bool read_now = cell.read.step != nullptr && cell.read.step->round == step.round;
    if (read_now && (cell.read.step != &step || cell.read.index != i))
      return "writes what the round reads elsewhere";
    if (cell.sent.step != nullptr && cell.sent.step->round + 1 == step.round) {
      if (cell.sent.index != i || cell.sent.step->count != step.count) return kInexact;
      ++overwritten;
      if (cell.input && !cell.changed && !access.schedule.overwrites_what_it_sends())
        return "overwrites input that it sends, without saying so";
    }
    cell.changed = true;
    cell.value = values[i];
  }
  if (overwritten == 0) return nullptr;
  if (overwritten != step.count) return kInexact;
  for (const Sent& sent : sent_) {
    if (sent.first == cells_[0]) trailed.push_back(sent.message);
  }
  return nullptr;
}

Symbol SymbolicMemory::Result(uint64_t offset) const {
  const Cell& cell = buffers_[output_start_ + offset];
  return cell.result ? cell.value : Symbol();
}

}  // namespace sccl
