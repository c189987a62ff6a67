#include "sccl/alg/composer.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "sccl/alg/moves.h"
#include "sccl/alg/scribe.h"
#include "sccl/alg/units.h"

namespace sccl {
namespace {

// Longer slices and segments start on cache lines, whatever their type.
constexpr uint64_t kAlignment = 64;
constexpr uint64_t kAlignedFrom = 16 * kAlignment;

uint64_t AlignUp(uint64_t count) {
  return count < kAlignedFrom ? count : (count + kAlignment - 1) / kAlignment * kAlignment;
}
uint64_t AlignDown(uint64_t count) {
  return count < kAlignedFrom ? count : count / kAlignment * kAlignment;
}

// The share of every segment that crosses the levels in one order.
class Part {
 public:
  Part(const Recipe& recipe, const Call& call, int rank, double from, double to)
      : call_(call),
        rank_(rank),
        from_(from),
        to_(to),
        units_(recipe, call),
        moves_(ListMoves(recipe, units_, call, rank)),
        pieces_(units_.count()) {}

  uint32_t rounds() const { return moves_.rounds; }

  // The longest segment whose scratch fits in `bytes`.
  uint64_t LongestSegment(size_t bytes, size_t partial_size) const {
    const uint64_t slot_bytes = units_.most_partials() * partial_size +
                                units_.most_spare() * SizeOf(call_.signature.output_type);
    if (slot_bytes == 0) return std::numeric_limits<uint64_t>::max();
    const uint64_t slot = std::max<uint64_t>(AlignDown(bytes / slot_bytes), 1);
    return static_cast<uint64_t>(static_cast<double>(slot) / units_.largest_share() *
                                 (1 + kSlack / 2));
  }

  void Write(uint64_t start, uint64_t advance, ScratchUse& scratch, Schedule& schedule) {
    if (OnOneVector(call_.signature.operation)) {
      Slice(Columns(call_.signature.count, start, advance));
    } else {
      for (uint32_t unit = 0; unit < units_.count(); ++unit) {
        const int owner = units_.OwnerOf(unit);
        const Block columns = Columns(SharedCount(call_, owner), start, advance);
        pieces_[unit] = {call_.InputBlock(rank_, owner).offset + columns.offset,
                         call_.OutputBlock(rank_, owner).offset + columns.offset, columns.count};
      }
    }
    WriteSteps(moves_, units_, pieces_, call_, rank_, scratch, schedule);
  }

 private:
  // Keeps a rounding error in a share from adding an element to a slice.
  static constexpr double kSlack = 1e-14;

  // This part of the segment at `start` in `count` elements, measured from that start.
  Block Columns(uint64_t count, uint64_t start, uint64_t advance) const {
    const auto width = static_cast<double>(std::min(advance, count - std::min(count, start)));
    const auto begin = static_cast<uint64_t>(std::llround(width * from_));
    return {begin, static_cast<uint64_t>(std::llround(width * to_)) - begin};
  }

  // Equal shares get equal slices, which strided extents can describe. The last ones fall short.
  void Slice(Block columns) {
    const double length = static_cast<double>(columns.count) * (1 - kSlack);
    for (uint32_t unit = 0; unit < units_.count(); ++unit) {
      const uint64_t share =
          AlignUp(static_cast<uint64_t>(std::ceil(length * units_.ShareOf(unit))));
      const uint64_t count =
          unit + 1 < units_.count() ? std::min(share, columns.count) : columns.count;
      pieces_[unit] = {columns.offset, columns.offset, count};
      columns = {columns.offset + count, columns.count - count};
    }
  }

  const Call& call_;
  int rank_;
  double from_;
  double to_;
  Units units_;
  Moves moves_;
  std::vector<Piece> pieces_;
};

void ComposeAlltoAll(const Recipe& recipe, const Call& call, int rank, Itinerary& itinerary) {
  const Hierarchy& hierarchy = *recipe.hierarchy;
  const Pattern& pattern = *recipe.At(0).algorithm->reduce_scatter;
  Group group(hierarchy.PositionOf(rank), hierarchy.ranks());
  itinerary.rounds = 2;
  if (group.size() > 1) {
    pattern.record(group);
    itinerary.rounds = pattern.shape(group.size()).rounds + 1;
  }
  itinerary.advance = 0;
  itinerary.passes.resize(1);
  itinerary.passes[0].repeats = 1;
  Schedule& schedule = itinerary.passes[0].schedule;
  schedule.Clear();
  schedule.Reserve(group.transfers().size() + 1, 2 * (group.transfers().size() + 1));
  schedule.set_overwrites_what_it_sends();
  const auto add = [&](uint32_t round, uint64_t count, Endpoint from, Endpoint to) {
    schedule.AddStep(round, Stage::kFinal, Stage::kFinal, count).From(from).To(to);
  };
  for (const Group::Transfer& transfer : group.transfers()) {
    const int peer = hierarchy.RankAt(transfer.peer);
    if (transfer.kind == Group::Kind::kSend) {
      const Block block = call.InputBlock(rank, peer);
      add(transfer.round, block.count, Endpoint::Input(block.offset), Endpoint::Peer(peer));
    } else {
      const Block block = call.OutputBlock(rank, peer);
      add(transfer.round + 1, block.count, Endpoint::Peer(peer), Endpoint::Output(block.offset));
    }
  }
  const Block own = call.InputBlock(rank, rank);
  add(1, own.count, Endpoint::Input(own.offset),
      Endpoint::Output(call.OutputBlock(rank, rank).offset));
  schedule.SortByRound();
}

// The segments, in ascending order, whose schedule differs from that of the one before, and then
// the number of segments. `counts` are those of the blocks.
std::vector<uint64_t> PassStarts(std::span<const uint64_t> counts, uint64_t advance) {
  std::vector<uint64_t> starts = {0};
  for (const uint64_t count : counts) {
    starts.push_back(count / advance);
    starts.push_back((count + advance - 1) / advance);
  }
  std::ranges::sort(starts);
  starts.erase(std::ranges::unique(starts).begin(), starts.end());
  if (starts.size() == 1) starts.push_back(1);  // Empty calls exchange their messages too.
  return starts;
}

}  // namespace

void Compose(const Recipe& recipe, const Call& call, int rank, Budget budget,
             Itinerary& itinerary) {
  const int ranks = recipe.hierarchy->ranks();
  if (recipe.direct())
    return ComposeDirect(*recipe.At(0).algorithm, call, {rank, ranks}, itinerary);
  itinerary.direct = false;
  if (IsAlltoAll(call.signature.operation)) return ComposeAlltoAll(recipe, call, rank, itinerary);

  std::vector<Part> parts;
  parts.reserve(2);
  if (recipe.first_share > 0) parts.emplace_back(recipe, call, rank, 0, recipe.first_share);
  if (recipe.first_share < 1) {
    Recipe second = recipe;
    second.hierarchy = recipe.second_hierarchy;
    parts.emplace_back(second, call, rank, recipe.first_share, 1);
  }

  std::vector<uint64_t> counts(call.info().uneven ? ranks : 1);
  for (size_t i = 0; i < counts.size(); ++i) counts[i] = SharedCount(call, static_cast<int>(i));
  const uint64_t longest = std::max<uint64_t>(std::ranges::max(counts), 1);
  uint64_t advance = AlignUp((longest + recipe.segments - 1) / recipe.segments);
  itinerary.rounds = 2;
  for (const Part& part : parts) {
    advance = std::min(advance, part.LongestSegment(budget.bytes / Itinerary::kLanes / parts.size(),
                                                    budget.partial_size));
    itinerary.rounds = std::max(itinerary.rounds, part.rounds() + 1);
  }
  itinerary.advance = advance;

  const std::vector<uint64_t> starts = PassStarts(counts, advance);
  itinerary.passes.resize(starts.size() - 1);
  for (size_t i = 0; i < itinerary.passes.size(); ++i) {
    Itinerary::Pass& pass = itinerary.passes[i];
    pass.repeats = starts[i + 1] - starts[i];
    pass.schedule.Clear();
    ScratchUse scratch;
    for (Part& part : parts) part.Write(starts[i] * advance, advance, scratch, pass.schedule);
    pass.schedule.SortByRound();
  }
}

}  // namespace sccl
