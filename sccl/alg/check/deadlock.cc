#include "sccl/alg/check/deadlock.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"

namespace sccl {
namespace {

class Run {
 public:
  Run(const Traffic& traffic, std::span<const Traffic::Indices> trailed)
      : traffic_(traffic),
        trailed_(trailed),
        lanes_(traffic.first_slots),
        started_(traffic.slots.size()),
        done_(traffic.tasks.size()),
        seen_(traffic.tasks.size()) {
    for (const int slot : lanes_) started_[slot] = true;
  }

  absl::Status ToTheEnd() {
    for (bool moved = true; moved;) {
      moved = false;
      for (int& slot : lanes_) moved = Advance(slot) || moved;
      std::erase(lanes_, Traffic::kNone);
    }
    if (lanes_.empty()) return absl::OkStatus();
    return absl::InternalError(
        absl::StrCat("deadlock: ", traffic_.slots[lanes_[0]].Describe(), " waits for ever"));
  }

 private:
  bool Delivered(int message) const { return done_[traffic_.messages[message].task]; }

  bool CanFlow(int index) const {
    const Traffic::Message& message = traffic_.messages[index];
    return started_[message.slot] &&
           (message.previous == Traffic::kNone || Delivered(message.previous));
  }

  bool Advance(int& index) {
    const Traffic::Slot& slot = traffic_.slots[index];
    bool moved = false;
    bool finished = true;
    for (const int task : slot.tasks) {
      moved = (!done_[task] && Finish(task)) || moved;
      finished = finished && done_[task];
    }
    if (!finished || !std::ranges::all_of(slot.sends, [&](int sent) { return Delivered(sent); }))
      return moved;
    index = slot.next;
    if (index != Traffic::kNone) started_[index] = true;
    return true;
  }

  // A task that trails a send moves only along with the task that takes that send. All tasks that
  // are so tied together finish at once, if all their messages can flow.
  bool Finish(int first) {
    tied_.assign(1, first);
    seen_[first] = ++search_;
    for (size_t i = 0; i < tied_.size(); ++i) {
      const Traffic::Task& task = traffic_.tasks[tied_[i]];
      if (!started_[task.slot] ||
          !std::ranges::all_of(task.receives, [&](int message) { return CanFlow(message); }))
        return false;
      for (const int message : trailed_[tied_[i]]) {
        const int taker = traffic_.messages[message].task;
        if (done_[taker] || seen_[taker] == search_) continue;
        seen_[taker] = search_;
        tied_.push_back(taker);
      }
    }
    for (const int task : tied_) done_[task] = true;
    return true;
  }

  const Traffic& traffic_;
  std::span<const Traffic::Indices> trailed_;
  std::vector<int> lanes_;  // The slot of each that has not ended.
  std::vector<bool> started_;
  std::vector<bool> done_;
  std::vector<uint64_t> seen_;  // The latest search that reached each task.
  uint64_t search_ = 0;
  std::vector<int> tied_;
};

}  // namespace

absl::Status CheckProgress(const Traffic& traffic, std::span<const Traffic::Indices> trailed) {
  return Run(traffic, trailed).ToTheEnd();
}

}  // namespace sccl
