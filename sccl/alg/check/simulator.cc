#include "sccl/alg/check/simulator.h"

#include <algorithm>
#include <functional>
#include <queue>
#include <utility>

#include "sccl/alg/speeds.h"

namespace sccl {
namespace {

// Something that does one job at a time, in the order of asking.
class Resource {
 public:
  // Returns when the job starts.
  double Book(double earliest, double duration) {
    const double start = std::max(earliest, free_);
    free_ = start + duration;
    return start;
  }

 private:
  double free_ = 0;
};

class Simulator {
 public:
  Simulator(const Traffic& traffic, const Cluster& cluster, const Media& media,
            const Widths& widths)
      : traffic_(traffic),
        cluster_(cluster),
        media_(media),
        widths_(widths),
        processors_(cluster.ranks()),
        exits_(cluster.hosts()),
        entries_(cluster.hosts()),
        unfinished_(traffic.slots.size()) {
    result_.flights.resize(traffic.messages.size());
    for (const Traffic::Task& task : traffic.tasks)
      task_waits_.push_back(1 + static_cast<int>(task.receives.size()));
    for (const Traffic::Message& message : traffic.messages)
      send_waits_.push_back(message.previous == Traffic::kNone ? 1 : 2);
  }

  Simulation Run() && {
    for (const int slot : traffic_.first_slots) Start(slot);
    while (!events_.empty()) {
      const Event event = events_.top();
      events_.pop();
      now_ = event.time;
      switch (event.kind) {
        case Kind::kPartDone:
          FinishPart(event.index);
          break;
        case Kind::kAtPort:
          EnterPort(event.index);
          break;
        case Kind::kArrived:
          Release(traffic_.messages[event.index].task);
          break;
      }
    }
    result_.seconds = now_;
    return std::move(result_);
  }

 private:
  enum class Kind { kPartDone, kAtPort, kArrived };

  struct Event {
    auto operator<=>(const Event&) const = default;

    double time;
    Kind kind;
    int index;  // Of a slot, or of a message.
  };

  LinkSpeed SpeedOf(const Traffic::Message& message) const {
    const Seat from = cluster_.SeatOf(traffic_.slots[message.slot].rank);
    const Seat to = cluster_.SeatOf(message.to);
    return SpeedAt((from.host != to.host ? 1 : 0) + (from.pod != to.pod ? 1 : 0), media_);
  }

  double BytesOf(const Step& step, Stage stage) const {
    return static_cast<double>(step.count * widths_.Of(stage));
  }

  void Start(int index) {
    const Traffic::Slot& slot = traffic_.slots[index];
    unfinished_[index] = static_cast<int>(slot.sends.size() + slot.tasks.size());
    for (int message : slot.sends) {
      for (; message != Traffic::kNone && --send_waits_[message] == 0;
           message = traffic_.messages[message].next)
        Send(message);
    }
    for (const int task : slot.tasks) Release(task);
  }

  void FinishPart(int slot) {
    const int next = traffic_.slots[slot].next;
    if (--unfinished_[slot] == 0 && next != Traffic::kNone) Start(next);
  }

  void Send(int index) {
    const Traffic::Message& message = traffic_.messages[index];
    const int rank = traffic_.slots[message.slot].rank;
    const LinkSpeed link = SpeedOf(message);
    const double bytes = BytesOf(*message.step, message.step->to);
    const double work = link.send + bytes / link.rank_rate;
    const double start = processors_[rank].Book(now_, work);
    double left = start + work;
    if (link.port_rate == 0) {
      events_.push({left + link.latency, Kind::kArrived, index});
    } else {
      const double leaves =
          exits_[cluster_.SeatOf(rank).host].Book(start + link.send, bytes / link.port_rate);
      left = std::max(left, leaves + bytes / link.port_rate);
      events_.push({leaves + link.latency, Kind::kAtPort, index});
    }
    result_.flights[index] = {start, left + link.latency};
    events_.push({left, Kind::kPartDone, message.slot});
  }

  void EnterPort(int index) {
    const Traffic::Message& message = traffic_.messages[index];
    const double duration = BytesOf(*message.step, message.step->to) / SpeedOf(message).port_rate;
    double& arrived = result_.flights[index].arrived;
    arrived = std::max(arrived,
                       entries_[cluster_.SeatOf(message.to).host].Book(now_, duration) + duration);
    events_.push({arrived, Kind::kArrived, index});
  }

  // A task waits for its slot and for each of its messages.
  void Release(int index) {
    if (--task_waits_[index] > 0) return;
    const Traffic::Task& task = traffic_.tasks[index];
    const Step& step = *task.step;
    double work = 0;
    for (const int message : task.receives) work += SpeedOf(traffic_.messages[message]).receive;
    if (step.reduces() || task.receives.empty()) {
      work += std::max(step.source_count - 1, 1U) * BytesOf(step, step.from) / kReduceRate;
    }
    events_.push({processors_[traffic_.slots[task.slot].rank].Book(now_, work) + work,
                  Kind::kPartDone, task.slot});
  }

  const Traffic& traffic_;
  const Cluster& cluster_;
  const Media& media_;
  const Widths& widths_;
  std::vector<Resource> processors_;
  std::vector<Resource> exits_;
  std::vector<Resource> entries_;
  std::vector<int> unfinished_;  // Sends and tasks, by slot.
  std::vector<int> task_waits_;
  std::vector<int> send_waits_;  // A send waits for its slot, and for the one before on its link.
  std::priority_queue<Event, std::vector<Event>, std::greater<>> events_;
  double now_ = 0;
  Simulation result_;
};

}  // namespace

Simulation Simulate(const Traffic& traffic, const Cluster& cluster, const Media& media,
                    const Widths& widths) {
  return Simulator(traffic, cluster, media, widths).Run();
}

}  // namespace sccl
