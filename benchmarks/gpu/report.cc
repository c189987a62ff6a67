#include "benchmarks/gpu/report.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"

namespace sccl::bench {
namespace {

using Json = nlohmann::ordered_json;

// The fastest peer's time over SCCL's.
std::optional<double> Ratio(const Timing& timing) {
  if (timing.libraries.size() < 2) return std::nullopt;
  return *std::min_element(timing.libraries.begin() + 1, timing.libraries.end()) /
         timing.libraries[0];
}

double BusBytesPerSecond(const Timing& timing, int ranks) {
  return perf::BusFactor(timing.point.operation.operation, ranks) * timing.point.bytes /
         timing.libraries[0];
}

struct Summary {
  std::string_view mode;
  std::string_view sizes;
  int points = 0;
  double log_sum = 0;
  const Timing* worst = nullptr;

  double geometric_mean() const { return std::exp(log_sum / points); }
};

// None for a variant that failed: the points that it lacks may be the worst.
std::vector<Summary> Summarize(const Outcome& outcome) {
  std::vector<Summary> summaries;
  if (!outcome.status.ok()) return summaries;
  const auto add = [&](const Timing& timing, std::string_view sizes) {
    const std::string_view mode = timing.point.mode.name;
    auto summary = std::ranges::find_if(
        summaries, [&](const Summary& one) { return one.mode == mode && one.sizes == sizes; });
    if (summary == summaries.end()) summary = summaries.insert(summary, {mode, sizes});
    ++summary->points;
    summary->log_sum += std::log(*Ratio(timing));
    if (!summary->worst || Ratio(timing) < Ratio(*summary->worst)) summary->worst = &timing;
  };
  for (const Timing& timing : outcome.timings) {
    if (!Ratio(timing)) continue;
    add(timing, "all");
    if (timing.point.bytes <= 1 << 20) add(timing, "up to 1 MiB");
  }
  return summaries;
}

Json PointJson(const Timing& timing, int ranks) {
  const Point& point = timing.point;
  return {{"operation", point.operation.name},
          {"mode", point.mode.name},
          {"bytes", point.bytes},
          {"count", point.count},
          {"odd", point.odd},
          {"seconds", timing.libraries},
          {"ratio", Ratio(timing) ? Json(*Ratio(timing)) : Json()},
          {"bus_bytes_per_second", BusBytesPerSecond(timing, ranks)},
          {"copy_seconds", timing.copy}};
}

}  // namespace

std::string HeadingText(const Experiment& experiment) {
  std::string text =
      absl::StrFormat("%d ranks on %d x %s; float32; medians of %d rounds, slowest rank\n",
                      experiment.ranks, std::min(experiment.ranks, experiment.gpus.count),
                      experiment.gpus.model, experiment.options.rounds);
  for (const Library& library : experiment.libraries) {
    if (library.path().empty()) continue;
    absl::StrAppendFormat(&text, "%s is %s\n", library.name(),
                          absl::Utf8SafeCHexEscape(library.path()));
  }
  if (experiment.shares_gpus()) {
    text += "Ranks share a GPU, so this measures protocol and launch cost, not a link.\n";
  }
  return text;
}

std::string TableText(const Experiment& experiment, const Outcome& outcome) {
  std::string text = absl::StrFormat("\n%s\n  %-15s%-6s%11s    ", outcome.variant.label,
                                     "OPERATION", "MODE", "BYTES");
  for (const Library& library : experiment.libraries) {
    absl::StrAppendFormat(&text, "%17s", library.name() + " us");
  }
  absl::StrAppendFormat(&text, "%8s%10s%11s%9s\n", "RATIO", "BUS GB/s", "COPY us", "OF COPY");
  for (const Timing& timing : outcome.timings) {
    const Point& point = timing.point;
    absl::StrAppendFormat(&text, "  %-15s%-6s%11d%4s", point.operation.name, point.mode.name,
                          point.bytes, point.odd ? "odd" : "");
    for (const double seconds : timing.libraries) {
      absl::StrAppendFormat(&text, "%17.2f", seconds * 1e6);
    }
    absl::StrAppendFormat(&text, "%8s%10.2f%11.2f%8.0f%%\n",
                          Ratio(timing) ? absl::StrFormat("%.2f", *Ratio(timing)) : "-",
                          BusBytesPerSecond(timing, experiment.ranks) / 1e9, timing.copy * 1e6,
                          100 * timing.copy / timing.libraries[0]);
  }
  return text;
}

std::string SummaryText(std::span<const Outcome> outcomes) {
  std::string rows;
  for (const Outcome& outcome : outcomes) {
    if (!outcome.status.ok()) absl::StrAppendFormat(&rows, "  %-22sfailed\n", outcome.variant.name);
    for (const Summary& summary : Summarize(outcome)) {
      absl::StrAppendFormat(&rows, "  %-22s%-7s%-12s%7d%9.2f%7.2f  %s\n", outcome.variant.name,
                            summary.mode, summary.sizes, summary.points, summary.geometric_mean(),
                            *Ratio(*summary.worst), summary.worst->point.Text());
    }
  }
  if (rows.empty()) return rows;
  return absl::StrFormat(
      "\nThe fastest peer's time over SCCL's; above 1, SCCL is faster\n"
      "  %-22s%-7s%-12s%7s%9s%7s  AT\n%s",
      "VARIANT", "MODE", "SIZES", "POINTS", "GEOMEAN", "WORST", rows);
}

std::string JsonText(const Experiment& experiment, std::span<const Outcome> outcomes) {
  Json libraries = Json::array();
  for (const Library& library : experiment.libraries) {
    libraries.push_back({{"name", library.name()},
                         {"path", library.path().empty() ? Json() : Json(library.path())}});
  }
  Json variants = Json::array();
  for (const Outcome& outcome : outcomes) {
    Json points = Json::array();
    for (const Timing& timing : outcome.timings) {
      points.push_back(PointJson(timing, experiment.ranks));
    }
    Json summaries = Json::array();
    for (const Summary& summary : Summarize(outcome)) {
      summaries.push_back({{"mode", summary.mode},
                           {"sizes", summary.sizes},
                           {"points", summary.points},
                           {"geometric_mean", summary.geometric_mean()},
                           {"worst", PointJson(*summary.worst, experiment.ranks)}});
    }
    variants.push_back({{"name", outcome.variant.name},
                        {"error", outcome.status.ok() ? Json() : Json(outcome.status.message())},
                        {"points", points},
                        {"summaries", summaries}});
  }
  const Json report = {
      {"gpu", experiment.gpus.model}, {"gpus", std::min(experiment.ranks, experiment.gpus.count)},
      {"ranks", experiment.ranks},    {"rounds", experiment.options.rounds},
      {"libraries", libraries},       {"variants", variants}};
  return report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace sccl::bench
