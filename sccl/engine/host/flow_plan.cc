#include "sccl/engine/host/flow_plan.h"

#include <algorithm>
#include <span>
#include <tuple>
#include <utility>

#include "sccl/os/process.h"

namespace sccl::host {
namespace {

using Place = Endpoint::Place;

constexpr size_t kAlignment = 64;

uint32_t CountOf(const auto& items) { return static_cast<uint32_t>(items.size()); }

bool IsPeer(const Endpoint& endpoint) { return endpoint.place == Place::kPeer; }

// Kept from one plan to the next, so that planning allocates nothing.
struct Workspace {
  // Where a send starts to read, with the input counted as the part of the output that it is in
  // place.
  struct Reader {
    auto operator<=>(const Reader&) const = default;

    Place place;
    uint64_t offset;
    uint32_t send;
  };

  std::vector<FlowPlan::Send> sends;  // For the next slot.
  std::vector<const Step*> copies;    // Likewise.
  std::vector<Reader> readers;
  std::vector<int> last_user;  // By peer; all -1 between uses.
};

class Binder {
 public:
  Binder(FlowPlan& plan, const Call& call, PartialType partial, Mesh& mesh)
      : plan_(plan),
        call_(call),
        partial_size_(SizeOf(partial, call.signature.type)),
        mesh_(mesh),
        work_(PerThread<Workspace>()) {
    work_.sends.clear();
    work_.copies.clear();
    work_.last_user.assign(mesh.board().position().size, -1);
  }

  void Bind(const Schedule& schedule) {
    schedule_ = &schedule;
    next_unnamed_ = {Reach(Place::kPartials), Reach(Place::kSpare)};
    const bool defers_copies = std::ranges::none_of(schedule.steps(), [&](const Step& step) {
      return schedule.Sources(step)[0].place == Place::kOutput &&
             !IsPeer(schedule.Destinations(step)[0]);
    });
    std::span<const Step> left = schedule.steps();
    for (uint32_t round = 0; !left.empty() || !work_.sends.empty() || !work_.copies.empty();
         ++round) {
      if (work_.sends.empty() && work_.copies.empty()) round = left[0].round;
      BeginSlot(round);
      for (; !left.empty() && left[0].round == round; left = left.subspan(1)) {
        BindStep(left[0], defers_copies);
      }
      EndSlot();
    }
    partial_count_ = std::max(partial_count_, next_unnamed_.first);
    spare_count_ = std::max(spare_count_, next_unnamed_.second);
  }

  void SizeScratch() const {
    const auto whole_lines = [](size_t bytes) {
      return (bytes + kAlignment - 1) / kAlignment * kAlignment;
    };
    plan_.partial_bytes = whole_lines(partial_count_ * partial_size_);
    plan_.lane_bytes = plan_.partial_bytes + whole_lines(spare_count_ * SizeAt(Stage::kFinal));
  }

 private:
  uint8_t SizeAt(Stage stage) const {
    const Signature& signature = call_.signature;
    if (stage == Stage::kPartial) return partial_size_;
    return SizeOf(stage == Stage::kRaw ? signature.type : signature.output_type);
  }

  Stage StageIn(Place place) const {
    if (place == Place::kInput && call_.info().reduces) return Stage::kRaw;
    return place == Place::kPartials ? Stage::kPartial : Stage::kFinal;
  }

  // The number of elements up to the last that the schedule uses in `place`.
  uint64_t Reach(Place place) const {
    uint64_t end = 0;
    for (const Step& step : schedule_->steps()) {
      const Endpoint& to = schedule_->Destinations(step)[0];
      if (to.place != place) continue;
      if (to.extent_count == 0) end = std::max(end, to.offset + step.count);
      for (const Extent& extent : schedule_->Extents(to)) {
        end = std::max(end, extent.offset + (extent.repeats - 1) * extent.stride + extent.count);
      }
    }
    return end;
  }

  FlowPlan::Range BindRange(const Endpoint& range, uint64_t count) {
    const uint32_t first = CountOf(plan_.extents);
    const std::span<const Extent> extents = schedule_->Extents(range);
    plan_.extents.insert(plan_.extents.end(), extents.begin(), extents.end());
    if (extents.empty()) plan_.extents.push_back({range.offset, count});
    return {range.place, SizeAt(StageIn(range.place)), {first, CountOf(plan_.extents) - first}};
  }

  FlowPlan::Port BindPort(int peer, Stage stage) {
    Link& link = mesh_.link(Lane::kCollective, peer);
    plan_.links.push_back(&link);
    return {&link, peer, -1, stage == Stage::kRaw && call_.signature.op == ReduceOp::kPreMulSum};
  }

  void BindStep(const Step& step, bool defers_copies) {
    const Endpoint& source = schedule_->Sources(step)[0];
    std::span<const Endpoint> destinations = schedule_->Destinations(step);
    const bool copies_own = !step.reduces() && !IsPeer(source);
    Endpoint result = source;
    if (!IsPeer(destinations[0])) {
      if (!copies_own) result = destinations[0];
      // Nothing waits for a rank's own block, so it is copied while the others are on their way.
      if (copies_own && defers_copies && source.place == Place::kInput &&
          destinations[0].place == Place::kOutput) {
        work_.copies.push_back(&step);
      } else {
        BindTake(step, destinations[0]);
      }
      destinations = destinations.subspan(1);
    } else if (!copies_own) {
      const bool partial = step.to == Stage::kPartial;
      uint64_t& next = partial ? next_unnamed_.first : next_unnamed_.second;
      result = {.place = partial ? Place::kPartials : Place::kSpare, .offset = next};
      next += step.count;
      BindTake(step, result);
    }
    if (destinations.empty()) return;
    const FlowPlan::Range from = BindRange(result, step.count);
    for (const Endpoint& to : destinations) {
      work_.sends.push_back({step.count, from, BindPort(to.peer, step.to)});
    }
  }

  void BindTake(const Step& step, const Endpoint& to) {
    FlowPlan::Take take{
        step.count, {CountOf(plan_.sources), step.source_count}, BindRange(to, step.count), {}};
    for (const Endpoint& from : schedule_->Sources(step)) {
      const Stage stage = IsPeer(from) ? step.from : StageIn(from.place);
      FlowPlan::Source& source = plan_.sources.emplace_back();
      source.partial = stage == Stage::kPartial;
      source.range = IsPeer(from) ? FlowPlan::Range{Place::kPeer, SizeAt(stage), {}}
                                  : BindRange(from, step.count);
      if (IsPeer(from)) source.port = BindPort(from.peer, stage);
      take.any_raw |= stage == Stage::kRaw;
      take.reduces |= stage != step.to || step.source_count > 1;
    }
    take.finishes = step.to == Stage::kFinal;
    plan_.takes.push_back(take);
  }

  void BeginSlot(uint32_t round) {
    plan_.slots.push_back(
        {round, {CountOf(plan_.sends), CountOf(work_.sends)}, {CountOf(plan_.takes), 0}});
    plan_.sends.insert(plan_.sends.end(), work_.sends.begin(), work_.sends.end());
    work_.sends.clear();
    for (const Step* copy : work_.copies) BindTake(*copy, schedule_->Destinations(*copy)[0]);
    work_.copies.clear();
  }

  void EndSlot() {
    FlowPlan::Slot& slot = plan_.slots.back();
    slot.takes.count = CountOf(plan_.takes) - slot.takes.first;
    if (slot.sends.count == 0 && slot.takes.count == 0) return plan_.slots.pop_back();
    const auto sends = std::span(plan_.sends).last(slot.sends.count);
    const auto takes = std::span(plan_.takes).last(slot.takes.count);
    QueueUp([&](auto visit) {
      for (size_t i = 0; i < sends.size(); ++i) visit(sends[i].port, i);
    });
    QueueUp([&](auto visit) {
      for (size_t i = 0; i < takes.size(); ++i) {
        for (auto& source :
             std::span(plan_.sources).subspan(takes[i].sources.first, takes[i].sources.count)) {
          if (source.port.link != nullptr) visit(source.port, i);
        }
      }
    });
    FindTrailed(sends, takes);
  }

  // Orders the ports that share a link. `for_each` gives each port with its user's index.
  template <class ForEach>
  void QueueUp(ForEach for_each) {
    for_each([this](FlowPlan::Port& port, size_t user) {
      port.after = std::exchange(work_.last_user[port.peer], static_cast<int>(user));
    });
    for_each([this](FlowPlan::Port& port, size_t /*user*/) { work_.last_user[port.peer] = -1; });
  }

  void FindTrailed(std::span<const FlowPlan::Send> sends, std::span<FlowPlan::Take> takes) {
    const auto start_of = [this](const FlowPlan::Range& range) {
      return plan_.extents[range.extents.first].offset;
    };
    work_.readers.clear();
    for (uint32_t i = 0; i < sends.size(); ++i) {
      const FlowPlan::Range& from = sends[i].from;
      if (sends[i].count == 0 || from.place == Place::kOutput) continue;
      const bool is_input = from.place == Place::kInput;
      work_.readers.push_back({is_input ? Place::kOutput : from.place,
                               start_of(from) + (is_input ? plan_.in_place_distance : 0), i});
    }
    std::ranges::sort(work_.readers);
    for (FlowPlan::Take& take : takes) {
      const auto found = std::ranges::equal_range(
          work_.readers, std::tuple(take.to.place, start_of(take.to)), {},
          [](const Workspace::Reader& reader) { return std::tuple(reader.place, reader.offset); });
      take.trailed = {CountOf(plan_.trailed), CountOf(found)};
      for (const Workspace::Reader& reader : found) plan_.trailed.push_back(reader.send);
    }
  }

  FlowPlan& plan_;
  const Call& call_;
  uint8_t partial_size_;
  Mesh& mesh_;
  Workspace& work_;
  const Schedule* schedule_ = nullptr;
  // Where partial and final values go that a step passes on without giving them a place.
  std::pair<uint64_t, uint64_t> next_unnamed_;
  uint64_t partial_count_ = 0;
  uint64_t spare_count_ = 0;
};

}  // namespace

void FlowPlan::Build(const Itinerary& itinerary, const Call& call, PartialType partial,
                     Mesh& mesh) {
  passes.clear();
  slots.clear();
  sends.clear();
  takes.clear();
  sources.clear();
  extents.clear();
  trailed.clear();
  links.clear();
  const auto [self, ranks] = mesh.board().position();
  if (call.info().reduces) fold = FoldKernel(call.signature, partial, ranks);
  advance = itinerary.advance;
  stagger = itinerary.stagger();
  in_place_distance = static_cast<int64_t>(call.OutputBlock(self, self).offset -
                                           call.InputBlock(self, self).offset);

  Binder binder(*this, call, partial, mesh);
  uint64_t segments = 0;
  for (const Itinerary::Pass& pass : itinerary.passes) {
    const uint32_t first = CountOf(slots);
    binder.Bind(pass.schedule);
    passes.push_back({{first, CountOf(slots) - first}, segments += pass.repeats});
  }
  binder.SizeScratch();
  std::ranges::sort(links);
  links.erase(std::ranges::unique(links).begin(), links.end());
}

}  // namespace sccl::host
