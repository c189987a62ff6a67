#include "sccl/dfx/report.h"

#include <algorithm>
#include <optional>

#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"

namespace sccl {
namespace {

using Json = nlohmann::ordered_json;

std::string TextOf(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

Json RankAsJson(const Dossier& dossier, int rank) {
  const RankState& state = dossier.ranks[rank];
  Json json = {{"rank", rank},
               {"host", dossier.sources[rank].host},
               {"pid", state.pid},
               {"state", ConditionOf(state)},
               {"submitted", state.submitted},
               {"head", state.head},
               {"tail", state.tail},
               {"text", DescribePosition(dossier.ranks, rank)}};
  if (state.waiting) {
    json["waiting_for"] = state.waiting_for == kAnySource ? Json() : Json(state.waiting_for);
    json["waited_seconds"] = absl::ToDoubleSeconds(absl::Nanoseconds(state.waited_ns));
  }
  if (state.detour) json["waiting_in"] = TextIn(state.detour->route[0].name);
  return json;
}

class Timeline {
 public:
  explicit Timeline(int64_t origin) : origin_(origin) {}

  void Add(const Dossier& dossier) {
    ++process_;
    events_.push_back({{"ph", "M"},
                       {"name", "process_name"},
                       {"pid", process_},
                       {"args", {{"name", dossier.name}}}});
    // What has not ended is drawn up to here.
    int64_t now = dossier.time;
    for (const RankState& state : dossier.ranks) {
      for (const CallTimes& times : state.times) now = std::max({now, times.began, times.ended});
    }
    for (int rank = 0; rank < std::ssize(dossier.ranks); ++rank) AddCalls(dossier, rank, now);
    for (const Task& task : dossier.tasks) {
      if (task.stream != TaskStream::kPairwise || task.times.began == 0) continue;
      AddOverlapping(
          task.rank, NameIn(kTaskKindNames, task.kind), task.Describe(), task.times.began,
          task.state == TaskState::kDone ? std::max(task.times.began, task.times.ended) : now);
    }
    if (const Diagnosis diagnosis = dossier.Diagnose(); diagnosis.finding.fault != Fault::kNone) {
      Json event = Event("i", 0, NameIn(kFaultNames, diagnosis.finding.fault), now);
      event["s"] = "p";
      event["args"] = {{"diagnosis", diagnosis.text}};
      events_.push_back(std::move(event));
    }
  }

  std::string Text() const { return TextOf({{"displayTimeUnit", "ns"}, {"traceEvents", events_}}); }

 private:
  // Thread ids are unique across processes, and never 0.
  int ThreadOf(int rank) const { return process_ * 100'000 + rank; }

  Json Event(const char* phase, int rank, std::string_view name, int64_t time) const {
    return {{"ph", phase},
            {"name", name},
            {"pid", process_},
            {"tid", ThreadOf(rank)},
            {"ts", Microseconds(origin_, time)}};
  }

  static double Microseconds(int64_t from, int64_t to) {
    return absl::ToDoubleMicroseconds(absl::Nanoseconds(to) - absl::Nanoseconds(from));
  }

  void AddCalls(const Dossier& dossier, int rank, int64_t now) {
    const RankState& state = dossier.ranks[rank];
    events_.push_back(
        {{"ph", "M"},
         {"name", "thread_name"},
         {"pid", process_},
         {"tid", ThreadOf(rank)},
         {"args", {{"name", absl::StrCat("rank ", rank, " on ", dossier.sources[rank].host)}}}});
    for (uint64_t number = state.head - state.recent.size() + 1; number <= state.head; ++number) {
      auto [began, ended] = state.TimesOf(number);
      if (began == 0) continue;
      if (number > state.tail) ended = now;
      // A track has room for one call at a time, and those of a group overlap. The gap absorbs
      // rounding.
      if (const int64_t next = state.TimesOf(number + 1).began; next != 0)
        ended = std::min(ended, next - 2);
      const CallRecord& call = *state.Find(number);
      Json event = Event("X", rank, call.name(), began);
      event["dur"] = Microseconds(began, std::max(began, ended));
      event["args"] = {
          {"number", number}, {"call", call.Describe()}, {"finished", number <= state.tail}};
      events_.push_back(std::move(event));
    }
    if (state.waiting) {
      AddOverlapping(rank,
                     state.waiting_for == kAnySource
                         ? "waits"
                         : absl::StrCat("waits for rank ", state.waiting_for),
                     DescribePosition(dossier.ranks, rank), now - state.waited_ns, now);
    }
  }

  void AddOverlapping(int rank, std::string_view name, const std::string& text, int64_t began,
                      int64_t ended) {
    ++overlapping_;
    for (const auto& [phase, time] : {std::pair("b", began), {"e", ended}}) {
      Json event = Event(phase, rank, absl::StrCat("rank ", rank, " ", name), time);
      event["cat"] = "sccl";
      event["id2"] = {{"local", absl::StrCat(overlapping_)}};
      event["args"] = {{"text", text}};
      events_.push_back(std::move(event));
    }
  }

  int64_t origin_;
  int process_ = 0;
  int overlapping_ = 0;
  Json events_ = Json::array();
};

}  // namespace

std::string_view ConditionOf(const RankState& state) {
  if (state.presence != Presence::kPresent) return NameIn(kPresenceNames, state.presence);
  if (state.stopped) return "stopped";
  if (state.outdated) return "silent";
  return state.waiting || state.detour ? "waiting" : "running";
}

std::string ReportAsJson(const Dossier& dossier) {
  const auto [finding, text] = dossier.Diagnose();
  const std::string_view elsewhere = TextIn(finding.elsewhere);
  Json report = {{"communicator", dossier.name},
                 {"id", absl::StrCat(absl::Hex(dossier.id, absl::kZeroPad16))},
                 {"failed", !dossier.failure.ok()},
                 {"kind", NameIn(kFaultNames, finding.fault)},
                 {"culprits", std::vector(finding.culprits().begin(), finding.culprits().end())},
                 {"culprits_in", elsewhere.empty() ? dossier.name : elsewhere},
                 {"call", finding.call == 0 ? Json() : Json(finding.call)},
                 {"text", text},
                 {"ranks", Json::array()},
                 {"stragglers", Json::array()},
                 {"open_tasks", Json::array()}};
  for (int rank = 0; rank < std::ssize(dossier.ranks); ++rank)
    report["ranks"].push_back(RankAsJson(dossier, rank));
  for (const Straggler& straggler : FindStragglers(dossier.ranks)) {
    report["stragglers"].push_back(
        {{"rank", straggler.rank},
         {"times_last", straggler.times_last},
         {"calls", straggler.calls},
         {"mean_seconds", absl::ToDoubleSeconds(straggler.mean_delay)},
         {"worst_seconds", absl::ToDoubleSeconds(straggler.worst_delay)}});
  }
  for (const Task& task : dossier.tasks) {
    if (task.state == TaskState::kDone) continue;
    report["open_tasks"].push_back({{"rank", task.rank},
                                    {"stream", NameIn(kTaskStreamNames, task.stream)},
                                    {"task", task.id},
                                    {"state", NameIn(kTaskStateNames, task.state)},
                                    {"text", task.Describe()}});
  }
  return TextOf(report);
}

std::string TraceAsJson(std::span<const Dossier> dossiers) {
  int64_t origin = INT64_MAX;
  const auto include = [&origin](int64_t time) {
    origin = time == 0 ? origin : std::min(origin, time);
  };
  for (const Dossier& dossier : dossiers) {
    for (const RankState& state : dossier.ranks) {
      include(dossier.time - state.waited_ns);
      for (const CallTimes& times : state.times) include(times.began);
    }
    for (const Task& task : dossier.tasks) include(task.times.began);
  }
  Timeline timeline(origin);
  for (const Dossier& dossier : dossiers) timeline.Add(dossier);
  return timeline.Text();
}

}  // namespace sccl
