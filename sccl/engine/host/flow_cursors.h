// Where Flow is: in a range of elements, and in a plan's slots.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <tuple>

#include "sccl/engine/host/flow_plan.h"

namespace sccl::host {

// Walks a range one run at a time.
class RangeCursor {
 public:
  RangeCursor() = default;
  RangeCursor(std::byte* base, const Extent* first, size_t size)
      : base_(base), extent_(first), size_(size) {}

  // Only before the end.
  std::byte* data() const {
    return base_ + (extent_->offset + repeat_ * extent_->stride + within_) * size_;
  }
  uint64_t run() const { return extent_->count - within_; }

  // No further than the run goes.
  void Skip(uint64_t count) {
    within_ += count;
    if (within_ < extent_->count) return;
    within_ = 0;
    if (++repeat_ < extent_->repeats) return;
    repeat_ = 0;
    ++extent_;
  }

 private:
  std::byte* base_ = nullptr;
  const Extent* extent_ = nullptr;
  size_t size_ = 0;
  uint64_t repeat_ = 0;
  uint64_t within_ = 0;
};

// Walks the slots of all segments in the order that all ranks share.
class SlotCursor {
 public:
  void Start(const FlowPlan& plan) {
    plan_ = &plan;
    for (uint32_t lane = 0; lane < lanes_.size(); ++lane) {
      lanes_[lane] = {.segment = lane};
      Settle(lanes_[lane]);
    }
    Pick();
  }

  bool done() const { return lanes_[lane_].slot == nullptr; }
  const FlowPlan::Slot& slot() const { return *lanes_[lane_].slot; }
  uint64_t segment() const { return lanes_[lane_].segment; }
  uint32_t lane() const { return lane_; }
  // How many of a lane's slots are behind this cursor.
  uint64_t passed(uint32_t lane) const { return lanes_[lane].passed; }

  void Next() {
    Lane& lane = lanes_[lane_];
    ++lane.passed;
    if (++lane.slot == lane.end) {
      lane.segment += lanes_.size();
      Settle(lane);
    }
    Pick();
  }

 private:
  struct Lane {
    uint64_t segment = 0;
    size_t pass = 0;
    const FlowPlan::Slot* slot = nullptr;  // Null once the lane has no more.
    const FlowPlan::Slot* end = nullptr;
    uint64_t passed = 0;
  };

  // Finds the first slot of the lane's segment, or of its next that has any.
  void Settle(Lane& lane) const {
    while (lane.pass < plan_->passes.size()) {
      const FlowPlan::Pass& pass = plan_->passes[lane.pass];
      if (lane.segment >= pass.end) {
        ++lane.pass;
      } else if (pass.slots.count == 0) {
        lane.segment += lanes_.size();
      } else {
        lane.slot = &plan_->slots[pass.slots.first];
        lane.end = lane.slot + pass.slots.count;
        return;
      }
    }
    lane.slot = nullptr;
  }

  void Pick() {
    const auto order = [this](const Lane& lane) {
      return std::tuple(
          lane.slot == nullptr ? UINT64_MAX : lane.segment * plan_->stagger + lane.slot->round,
          lane.segment);
    };
    lane_ = static_cast<uint32_t>(std::ranges::min_element(lanes_, {}, order) - lanes_.begin());
  }

  const FlowPlan* plan_ = nullptr;
  std::array<Lane, Itinerary::kLanes> lanes_;
  uint32_t lane_ = 0;
};

}  // namespace sccl::host
