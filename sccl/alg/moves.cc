#include "sccl/alg/moves.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <optional>
#include <utility>

namespace sccl {
namespace {

enum class Phase { kReduceScatter, kExchange, kGather, kScatter, kAllGather };

class Lister {
 public:
  Lister(const Recipe& recipe, const Units& units, const Call& call, int rank)
      : recipe_(recipe), hierarchy_(*recipe.hierarchy), units_(units), call_(call), rank_(rank) {}

  Moves List() && {
    const Phases phases(call_.signature.operation);
    const bool exchanges = recipe_.At(recipe_.tiers() - 1).form == Form::kExchange;
    const size_t tiers = recipe_.tiers() - (exchanges ? 1 : 0);
    // Two phases, each of which sends and receives a unit about once.
    result_.moves.reserve(4 * size_t{units_.count()});
    result_.units.reserve(4 * size_t{units_.count()});
    for (size_t t = 0; phases.reduce_scatter && t < tiers; ++t) AddTier(Phase::kReduceScatter, t);
    if (exchanges) AddTier(Phase::kExchange, tiers);
    result_.reducing_rounds = result_.rounds;
    if (call_.info().rooted()) SortByOwner();
    for (size_t t = 0; phases.gather && t < tiers; ++t) AddRootedTier(Phase::kGather, t);
    for (size_t t = tiers; phases.scatter && t-- > 0;) AddRootedTier(Phase::kScatter, t);
    for (size_t t = tiers; phases.all_gather && t-- > 0;) AddTier(Phase::kAllGather, t);
    SortByRound();
    return std::move(result_);
  }

 private:
  using Rails = std::array<Rail, kLevels>;

  // One pattern's run in this rank's group.
  struct Run {
    Phase phase;
    size_t tier;
    int first_member;
    int rounds;
  };

  Run StartRun(Phase phase, size_t t, const Pattern& pattern) const {
    const Hierarchy::Tier& tier = hierarchy_.tiers()[t];
    int rounds = 0;
    for (const int size : tier.sizes) {
      if (size > 1) rounds = std::max(rounds, pattern.shape(size).rounds);
    }
    return {phase, t, tier.first[hierarchy_.MemberOver(rank_, t + 1)], rounds};
  }

  int GroupSize(size_t tier) const {
    return hierarchy_.tiers()[tier].SizeOf(hierarchy_.MemberOver(rank_, tier + 1));
  }

  // This rank's number in its group, or that of the member it lies under.
  int Index(size_t tier) const {
    return hierarchy_.MemberOver(rank_, tier) -
           hierarchy_.tiers()[tier].first[hierarchy_.MemberOver(rank_, tier + 1)];
  }

  // The rank that acts for a member of `tier` on these rails.
  int RankFor(size_t tier, int member, const Rails& rails) const {
    while (tier-- > 0) {
      const Hierarchy::Tier& below = hierarchy_.tiers()[tier];
      member = below.first[member] + rails[tier].HolderAmong(below.SizeOf(member));
    }
    return hierarchy_.RankAt(member);
  }

  // Visits the tracks at `tier` that this rank is on, in ascending order.
  void ForEachTrack(size_t tier, size_t at, size_t track, Rails rails, auto& visit) const {
    if (at == tier) return visit(track, rails);
    const std::vector<uint32_t> first = units_.FirstRails(at, GroupSize(at));
    for (uint32_t rail = first[Index(at)]; rail < first[Index(at) + 1]; ++rail) {
      rails[at] = units_.RailsOf(at)[rail];
      ForEachTrack(tier, at + 1, units_.Extend(at, track, rail), rails, visit);
    }
  }

  void AddTier(Phase phase, size_t tier) {
    const Algorithm& algorithm = *recipe_.At(tier).algorithm;
    const Pattern* pattern = algorithm.reduce_scatter;
    if (phase == Phase::kExchange) pattern = algorithm.exchange;
    if (phase == Phase::kAllGather && algorithm.all_gather != nullptr)
      pattern = algorithm.all_gather;

    const Run run = StartRun(phase, tier, *pattern);
    Group group(Index(tier), GroupSize(tier));
    if (group.size() > 1) pattern->record(group);
    const std::vector<uint32_t> first_rails = units_.FirstRails(tier, group.size());
    auto add_track = [&](size_t track, const Rails& rails) {
      AddTransfers(
          run, group, [&](int member) { return RankFor(tier, run.first_member + member, rails); },
          [&](int member) {
            const uint32_t end = units_.FirstUnit(tier, track, first_rails[member + 1]);
            for (uint32_t unit = units_.FirstUnit(tier, track, first_rails[member]); unit < end;
                 ++unit) {
              result_.units.push_back(unit);
            }
          });
    };
    ForEachTrack(tier, 0, 0, {}, add_track);
    result_.rounds += run.rounds;
  }

  // Moves units between their owners and the root, through the ranks on the root's rails.
  void AddRootedTier(Phase phase, size_t tier) {
    if (recipe_.WholeFrom(tier)) return;
    const Pattern& pattern = *recipe_.At(tier).algorithm->gather;
    const Run run = StartRun(phase, tier, pattern);
    const Rails rails = {units_.RootRail(0), units_.RootRail(1), units_.RootRail(2)};
    const int size = GroupSize(tier);
    if (size > 1 && RankFor(tier, hierarchy_.MemberOver(rank_, tier), rails) == rank_) {
      const int leader = rails[tier].HolderAmong(size);
      const auto member_at = [&](int number) {
        return run.first_member + (number + leader) % size;
      };
      Group group((Index(tier) - leader + size) % size, size);
      pattern.record(group);
      AddTransfers(
          run, group, [&](int number) { return RankFor(tier, member_at(number), rails); },
          [&](int number) {
            const auto start = [&](int member) {
              return by_owner_.begin() + first_owned_[hierarchy_.FirstPosition(tier, member)];
            };
            result_.units.insert(result_.units.end(), start(member_at(number)),
                                 start(member_at(number) + 1));
          });
    }
    result_.rounds += run.rounds;
  }

  void AddTransfers(const Run& run, const Group& group, auto rank_of, auto append_units) {
    struct List {
      std::optional<Slices> slices;
      uint32_t first = 0;
      uint32_t count = 0;
    };
    std::array<List, 2> latest;  // Received and sent.
    const bool backwards = run.phase == Phase::kScatter || run.phase == Phase::kAllGather;
    const bool reduces = run.phase == Phase::kReduceScatter || run.phase == Phase::kExchange;
    const std::span<const Group::Transfer> transfers = group.transfers();
    for (size_t index = 0; index < transfers.size(); ++index) {
      const Group::Transfer& transfer = transfers[backwards ? transfers.size() - 1 - index : index];
      const bool sends = (transfer.kind == Group::Kind::kSend) != backwards;
      const int peer = rank_of(transfer.peer);
      const bool to_source =
          call_.info().from_root && (sends ? peer : rank_) == call_.signature.root;
      if (to_source) continue;

      List& list = latest[sends ? 1 : 0];
      if (const Slices& slices = transfer.slices; list.slices != slices) {
        const auto first = static_cast<uint32_t>(result_.units.size());
        for (int repeat = 0; repeat < slices.repeats; ++repeat) {
          for (int i = 0; i < slices.run; ++i)
            append_units(group.Wrap(slices.first + repeat * slices.stride + i));
        }
        list = {slices, first, static_cast<uint32_t>(result_.units.size()) - first};
      }
      if (list.count == 0) continue;

      Move move = {
          .round = result_.rounds + (backwards ? run.rounds - 1 - transfer.round : transfer.round),
          .peer = peer,
          .order = transfer.peer - group.self(),
          .first_unit = list.first,
          .unit_count = list.count,
          .kind = Move::Kind::kReceive,
          .stage = Stage::kFinal};
      if (reduces) move.stage = run.tier == 0 && transfer.untouched ? Stage::kRaw : Stage::kPartial;
      if (sends) {
        const bool keeps = run.phase == Phase::kExchange || run.phase == Phase::kAllGather;
        move.kind = keeps ? Move::Kind::kShare : Move::Kind::kGive;
      } else if (reduces && transfer.kind == Group::Kind::kHold) {
        move.kind = Move::Kind::kHold;
      } else if (Relays(run.phase, move)) {
        move.kind = Move::Kind::kRelay;
      }
      result_.moves.push_back(move);
    }
  }

  bool Relays(Phase phase, const Move& move) const {
    if (phase == Phase::kGather) return rank_ != call_.signature.root;
    return phase == Phase::kScatter &&
           std::ranges::any_of(result_.UnitsOf(move),
                               [&](uint32_t unit) { return units_.OwnerOf(unit) != rank_; });
  }

  // A stable counting sort. Returns where each key starts, and then the number of items.
  template <class Item>
  static std::vector<uint32_t> SortBy(std::vector<Item>& items, size_t keys, auto key_of) {
    std::vector<uint32_t> first(keys + 2);
    for (const Item& item : items) ++first[key_of(item) + 2];
    std::partial_sum(first.begin(), first.end(), first.begin());
    std::vector<Item> sorted(items.size());
    for (const Item& item : items) sorted[first[key_of(item) + 1]++] = item;
    items = std::move(sorted);
    return first;
  }

  void SortByOwner() {
    by_owner_.resize(units_.count());
    std::iota(by_owner_.begin(), by_owner_.end(), 0);
    first_owned_ = SortBy(by_owner_, hierarchy_.ranks(), [&](uint32_t unit) {
      return hierarchy_.PositionOf(units_.OwnerOf(unit));
    });
  }

  void SortByRound() {
    const auto turn = [](const Move& move) { return 2 * move.round + (move.sends() ? 0 : 1); };
    if (!std::ranges::is_sorted(result_.moves, {}, turn))
      SortBy(result_.moves, 2 * size_t{result_.rounds}, turn);
  }

  const Recipe& recipe_;
  const Hierarchy& hierarchy_;
  const Units& units_;
  const Call& call_;
  int rank_;
  std::vector<uint32_t> by_owner_;
  std::vector<uint32_t> first_owned_;  // By position.
  Moves result_;
};

}  // namespace

Moves ListMoves(const Recipe& recipe, const Units& units, const Call& call, int rank) {
  return Lister(recipe, units, call, rank).List();
}

}  // namespace sccl
