#include "sccl/probe/view.h"

#include <algorithm>

namespace sccl::probe {

bool HasSide(const Call& call, int rank, Side side) {
  if (call.signature.operation == Operation::kBarrier) return false;
  return side == kInput ? call.HasInput(rank) : call.HasOutput(rank);
}

View View::Of(const Call& call, Position position, Side side) {
  View view(side == kInput ? call.signature.type : call.signature.output_type);
  if (!HasSide(call, position.rank, side)) return view;
  const bool split = side == kInput ? call.info().split_input : call.info().split_output;
  for (int peer = 0; peer < (split ? position.size : 1); ++peer) {
    view.Append(side == kInput ? call.input : call.output,
                BlockOf(call, position.rank, side, peer));
  }
  return view;
}

void View::Append(const std::byte* base, Block block) {
  if (block.count == 0) return;
  const std::span run(base + block.offset * SizeOf(type_), block.count * SizeOf(type_));
  if (!runs_.empty() && runs_.back().data() + runs_.back().size() == run.data()) {
    runs_.back() = {runs_.back().data(), runs_.back().size() + run.size()};
  } else {
    runs_.push_back(run);
  }
}

uint64_t View::count() const {
  size_t bytes = 0;
  for (const auto run : runs_) bytes += run.size();
  return bytes / SizeOf(type_);
}

Bytes View::Copy() const {
  Bytes packed;
  packed.reserve(count() * SizeOf(type_));
  for (const auto run : runs_) packed.insert(packed.end(), run.begin(), run.end());
  return packed;
}

void View::Overwrite(std::span<const std::byte> packed) const {
  for (const auto run : runs_) {
    std::ranges::copy(packed.first(run.size()), const_cast<std::byte*>(run.data()));
    packed = packed.subspan(run.size());
  }
}

}  // namespace sccl::probe
