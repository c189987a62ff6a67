#include "sccl/alg/scribe.h"

#include <algorithm>
#include <deque>
#include <vector>

#include "absl/container/flat_hash_map.h"

namespace sccl {
namespace {

using Place = Endpoint::Place;
using UnitList = std::span<const uint32_t>;

// Scratch in slots of one size, each of which fits any unit.
class Pool {
 public:
  Pool(uint64_t& end, uint64_t slot) : end_(end), slot_(slot) {}

  uint64_t Take(uint32_t round) {
    if (freed_.empty() || freed_.front().from_round > round) return TakeRun(slot_);
    const uint64_t offset = freed_.front().offset;
    freed_.pop_front();
    return offset;
  }

  uint64_t TakeRun(uint64_t count) { return (end_ += count) - count; }

  // The next round's writes run alongside the send.
  void FreeAfterSend(uint64_t offset, uint32_t round) { freed_.push_back({offset, round + 2}); }

 private:
  struct Freed {
    uint64_t offset;
    uint32_t from_round;
  };

  uint64_t& end_;
  uint64_t slot_;
  std::deque<Freed> freed_;
};

void AppendRun(std::vector<Extent>& extents, Block run) {
  if (run.count == 0) return;
  if (!extents.empty() && extents.back().count == run.count) {
    Extent& last = extents.back();
    if (last.repeats == 1 && run.offset > last.offset) last.stride = run.offset - last.offset;
    if (last.stride != 0 && run.offset == last.offset + last.repeats * last.stride) {
      ++last.repeats;
      return;
    }
  }
  extents.push_back({run.offset, run.count});
}

class Scribe {
 public:
  Scribe(const Moves& moves, const Units& units, std::span<const Piece> pieces, const Call& call,
         int rank, ScratchUse& scratch, Schedule& schedule)
      : moves_(moves),
        units_(units),
        pieces_(pieces),
        call_(call),
        rank_(rank),
        schedule_(schedule),
        slot_(std::ranges::max(pieces, {}, &Piece::count).count),
        partials_(scratch.partials, slot_),
        spare_(scratch.spare, slot_),
        states_(units.count()) {}

  void Write() {
    for (uint32_t unit = 0; unit < units_.count(); ++unit) {
      const bool has =
          call_.info().split_output ? units_.OwnerOf(unit) == rank_ : call_.HasInput(rank_);
      states_[unit].place = has ? Place::kInput : kElsewhere;
    }
    const std::span<const Move> all = moves_.moves;
    constexpr size_t kLocalSteps = 8;  // Seldom more.
    schedule_.Reserve(all.size() + kLocalSteps, 3 * (all.size() + kLocalSteps));
    const auto final = std::ranges::find(all, Stage::kFinal, &Move::stage);
    const std::span<const Move> reducing(all.begin(), final);
    for (const Move& move : reducing) {
      for (const uint32_t unit : moves_.UnitsOf(move)) states_[unit].last_reducing = &move;
    }

    WriteMoves(reducing);
    if (Phases(call_.signature.operation).reduce_scatter) {
      Sweep(moves_.reducing_rounds, Place::kInput, Stage::kRaw, ResultPlace());
      Sweep(moves_.reducing_rounds, Place::kPartials, Stage::kPartial, ResultPlace());
    }
    WriteMoves({final, all.end()});
    if (call_.HasOutput(rank_)) {
      // Round 1 copies while round 0 sends.
      Sweep(1, Place::kInput, Stage::kFinal, Place::kOutput);
      Sweep(moves_.rounds, Place::kSpare, Stage::kFinal, Place::kOutput);
    }
  }

 private:
  static constexpr Place kElsewhere = Place::kPeer;

  struct State {
    Place place = kElsewhere;
    uint64_t scratch_offset = 0;
    const Move* last_reducing = nullptr;
  };

  struct Operand {
    int order;
    Endpoint source;
  };

  Place ResultPlace() const { return call_.HasOutput(rank_) ? Place::kOutput : Place::kSpare; }
  Pool& PoolOf(Place place) { return place == Place::kPartials ? partials_ : spare_; }
  static bool IsScratch(Place place) { return place == Place::kPartials || place == Place::kSpare; }

  void WriteMoves(std::span<const Move> moves) {
    while (!moves.empty()) {
      const Move& first = moves[0];
      size_t alike = 1;
      while (alike < moves.size() && first.kind != Move::Kind::kHold &&
             moves[alike].first_unit == first.first_unit && moves[alike].round == first.round &&
             moves[alike].kind == first.kind && moves[alike].stage == first.stage) {
        ++alike;
      }
      if (first.sends()) {
        Send(moves.first(alike));
      } else if (first.kind == Move::Kind::kHold) {
        Hold(first);
      } else if (first.stage != Stage::kFinal) {
        Reduce(moves.first(alike));
      } else {
        Store(first);
      }
      moves = moves.subspan(alike);
    }
  }

  void Send(std::span<const Move> moves) {
    const Move& move = moves[0];
    const UnitList units = moves_.UnitsOf(move);
    const bool keeps = move.kind == Move::Kind::kShare;
    if (move.stage == Stage::kPartial) {
      Unite(move.round, units, Place::kPartials);
    } else if (!AreTogether(units)) {
      Unite(move.round, units, keeps ? Place::kOutput : Place::kSpare);
    }
    const Place place = states_[units[0]].place;
    schedule_.AddStep(move.round, move.stage, move.stage, Count(units)).From(Where(units));
    for (const Move& each : moves) schedule_.To(Endpoint::Peer(each.peer));
    if (keeps && move.stage != Stage::kFinal) schedule_.set_overwrites_what_it_sends();

    // A broadcast's root still needs its input.
    if (keeps || (place == Place::kInput && move.stage == Stage::kFinal)) return;
    for (const uint32_t unit : units) {
      if (IsScratch(place)) PoolOf(place).FreeAfterSend(states_[unit].scratch_offset, move.round);
      states_[unit].place = kElsewhere;
    }
  }

  void Hold(const Move& move) {
    const uint64_t count = Count(moves_.UnitsOf(move));
    const Endpoint aside = {.place = Place::kPartials, .offset = partials_.TakeRun(count)};
    schedule_.AddStep(move.round + 1, move.stage, Stage::kPartial, count)
        .From(Endpoint::Peer(move.peer))
        .To(aside);
    held_[move.first_unit].push_back({move.order, aside});
  }

  void Reduce(std::span<const Move> moves) {
    const Move& move = moves.back();
    const UnitList units = moves_.UnitsOf(move);
    if (!AreTogether(units)) Unite(move.round, units, Place::kPartials);
    operands_.clear();
    if (auto held = held_.extract(move.first_unit)) operands_ = std::move(held.mapped());
    operands_.push_back({0, Where(units)});
    for (const Move& each : moves) operands_.push_back({each.order, Endpoint::Peer(each.peer)});
    std::ranges::sort(operands_, {}, &Operand::order);

    const bool finishes = std::ranges::all_of(
        units, [&](uint32_t unit) { return states_[unit].last_reducing == &move; });
    schedule_.AddStep(move.round + 1, move.stage, finishes ? Stage::kFinal : Stage::kPartial,
                      Count(units));
    for (const Operand& operand : operands_) schedule_.From(operand.source);
    schedule_.To(Settle(move.round + 1, units, finishes ? ResultPlace() : Place::kPartials));
  }

  void Store(const Move& move) {
    const UnitList units = moves_.UnitsOf(move);
    schedule_.AddStep(move.round + 1, Stage::kFinal, Stage::kFinal, Count(units))
        .From(Endpoint::Peer(move.peer))
        .To(Settle(move.round + 1, units,
                   move.kind == Move::Kind::kRelay ? Place::kSpare : Place::kOutput));
  }

  // Brings `units` to one place by `round`, since a message is one range.
  void Unite(uint32_t round, UnitList units, Place to) {
    for (const Place from : {Place::kInput, Place::kSpare}) {
      chosen_.clear();
      for (const uint32_t unit : units) {
        if (states_[unit].place == from && from != to) chosen_.push_back(unit);
      }
      const bool needs_earlier_round = from == Place::kInput && to == Place::kOutput;
      CopyChosen(needs_earlier_round ? std::min(round - 1, 1U) : round,
                 to == Place::kPartials ? Stage::kRaw : Stage::kFinal, to);
    }
  }

  // Makes results of the units that are left at `from`.
  void Sweep(uint32_t round, Place from, Stage stage, Place to) {
    chosen_.clear();
    for (uint32_t unit = 0; unit < units_.count(); ++unit) {
      const bool wanted = !call_.info().split_input || units_.OwnerOf(unit) == rank_;
      if (states_[unit].place == from && wanted) chosen_.push_back(unit);
    }
    CopyChosen(round, stage, to);
  }

  void CopyChosen(uint32_t round, Stage stage, Place to) {
    if (chosen_.empty()) return;
    schedule_
        .AddStep(round, stage, to == Place::kPartials ? Stage::kPartial : Stage::kFinal,
                 Count(chosen_))
        .From(Where(chosen_));
    schedule_.To(Settle(round, chosen_, to));
  }

  // Gives `units` room at `place`, which `round` writes.
  Endpoint Settle(uint32_t round, UnitList units, Place place) {
    for (const uint32_t unit : units) {
      State& state = states_[unit];
      if (IsScratch(place) && state.place != place)
        state.scratch_offset = PoolOf(place).Take(round);
      state.place = place;
    }
    return Where(units);
  }

  bool AreTogether(UnitList units) const {
    return std::ranges::all_of(
        units, [&](uint32_t unit) { return states_[unit].place == states_[units[0]].place; });
  }

  uint64_t Count(UnitList units) const {
    uint64_t count = 0;
    for (const uint32_t unit : units) count += pieces_[unit].count;
    return count;
  }

  // The range of units that are together.
  Endpoint Where(UnitList units) {
    const Place place = states_[units[0]].place;
    const auto offset_of = [&](uint32_t unit) {
      if (IsScratch(place)) return states_[unit].scratch_offset;
      return place == Place::kInput ? pieces_[unit].input : pieces_[unit].output;
    };
    if (units.size() == 1) return {.place = place, .offset = offset_of(units[0])};
    extents_.clear();
    Block run;
    for (const uint32_t unit : units) {
      const Piece& piece = pieces_[unit];
      if (piece.count == 0) continue;
      const uint64_t offset = offset_of(unit);
      if (offset != run.offset + run.count) {
        AppendRun(extents_, run);
        run = {offset, 0};
      }
      run.count += piece.count;
    }
    if (extents_.empty()) return {.place = place, .offset = run.offset};
    AppendRun(extents_, run);
    return schedule_.Range(place, extents_);
  }

  const Moves& moves_;
  const Units& units_;
  std::span<const Piece> pieces_;
  const Call& call_;
  int rank_;
  Schedule& schedule_;
  uint64_t slot_;
  Pool partials_;
  Pool spare_;
  std::vector<State> states_;
  absl::flat_hash_map<uint32_t, std::vector<Operand>> held_;  // By Move::first_unit.
  // Kept between steps only for their storage.
  std::vector<Operand> operands_;
  std::vector<uint32_t> chosen_;
  std::vector<Extent> extents_;
};

}  // namespace

void WriteSteps(const Moves& moves, const Units& units, std::span<const Piece> pieces,
                const Call& call, int rank, ScratchUse& scratch, Schedule& schedule) {
  Scribe(moves, units, pieces, call, rank, scratch, schedule).Write();
}

}  // namespace sccl
