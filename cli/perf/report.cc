#include "cli/perf/report.h"

#include <cstdio>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "cli/perf/names.h"
#include "nlohmann/json.hpp"
#include "sccl/core/status.h"

namespace sccl::perf {
namespace {

std::string DeviceName(const Options& options, size_t rank) {
  return options.devices.empty() ? "host"
                                 : absl::StrCat(options.devices[rank % options.devices.size()]);
}

// What nccl-tests shows where a column does not apply.
std::string_view OpName(const Options& options, const Case& what) {
  return options.operation.reduces ? Label(what.op) : "none";
}
int Root(const Options& options, const Case& what) {
  return options.operation.rooted ? what.root : -1;
}

// In GB/s.
double AlgorithmBandwidth(const Row& row, const Measurement& measurement) {
  return measurement.seconds > 0 ? static_cast<double>(row.bytes) / measurement.seconds / 1e9 : 0;
}

}  // namespace

Report::Report(const Options& options, const std::vector<int>& pids) : options_(options) {
  const std::string step = options.step_factor != 0 ? absl::StrCat(options.step_factor, "(factor)")
                                                    : absl::StrCat(options.step_bytes, "(bytes)");
  std::string text = absl::StrFormat(
      "# sccl perf %s: nRanks %d minBytes %d maxBytes %d step: %s warmup iters: %d iters: %d "
      "agg iters: %d validation: %d\n#\n# Using devices\n",
      options.operation.name, options.ranks(), options.min_bytes, options.max_bytes, step,
      options.warmups, options.iterations, options.group_size, options.checks);
  for (size_t rank = 0; rank < pids.size(); ++rank) {
    absl::StrAppendFormat(&text, "#  Rank %2d Pid %7d device %s\n", rank, pids[rank],
                          DeviceName(options, rank));
  }
  static constexpr char kLeft[] = "#%11s %13s %10s %7s %6s";
  static constexpr char kRight[] = " %9s %7s %7s %6s";
  const std::string names =
      absl::StrFormat(kRight, options.cpu_time ? "cputime" : "time", "algbw", "busbw", "#wrong");
  const std::string units = absl::StrFormat(kRight, "(us)", "(GB/s)", "(GB/s)", "");
  absl::StrAppendFormat(&text, "#\n#%75s%31s\n", "out-of-place", "in-place");
  absl::StrAppend(&text, absl::StrFormat(kLeft, "size", "count", "type", "redop", "root"), names,
                  names, "\n", absl::StrFormat(kLeft, "(B)", "(elements)", "", "", ""), units,
                  units, "\n");
  Print(text);
}

void Report::Add(const Row& row) {
  if (options_.json || !options_.json_path.empty()) rows_.push_back(row);
  for (const std::optional<Measurement>& one : {std::optional(row.out_of_place), row.in_place}) {
    if (!one) continue;
    wrong_ += one->wrong;
    bandwidth_sum_ += BusBandwidth(row, *one);
    ++measurements_;
  }
  Print(absl::StrFormat("%12d %13d %10s %7s %6d%s%s\n", row.bytes, row.count, Label(row.what.type),
                        OpName(options_, row.what), Root(options_, row.what),
                        Columns(row, row.out_of_place), Columns(row, row.in_place)));
}

void Report::Skip(const Case& what, std::string_view reason) {
  skipped_.push_back(absl::StrCat(Label(what.type), " ", OpName(options_, what), ": ", reason));
  Print(absl::StrCat("# Skipped ", skipped_.back(), "\n"));
}

absl::Status Report::Finish() const {
  Print(absl::StrFormat("# Out of bounds values : %d %s\n# Avg bus bandwidth    : %g\n#\n", wrong_,
                        wrong_ == 0 ? "OK" : "FAILED", mean_bandwidth()));
  if (options_.json) absl::PrintF("%s", Json());
  if (options_.json_path.empty()) return absl::OkStatus();
  std::ofstream file(options_.json_path);
  file << Json() << std::flush;
  return file ? absl::OkStatus()
              : SystemError(absl::StrCat("cannot write '", options_.json_path, "'"));
}

void Report::Print(std::string_view text) const {
  if (options_.json) return;
  absl::PrintF("%s", text);
  std::fflush(stdout);
}

double Report::BusBandwidth(const Row& row, const Measurement& measurement) const {
  return AlgorithmBandwidth(row, measurement) *
         BusFactor(options_.operation.operation, options_.ranks());
}

std::string Report::Columns(const Row& row, const std::optional<Measurement>& measurement) const {
  if (!measurement) return absl::StrFormat(" %9s %7s %7s %6s", "N/A", "N/A", "N/A", "N/A");
  const double us = measurement->seconds * 1e6;
  return absl::StrFormat(" %9.*f %7.2f %7.2f %6s", us < 1e5 ? 2 : 0, us,
                         AlgorithmBandwidth(row, *measurement), BusBandwidth(row, *measurement),
                         options_.checks == 0 ? "N/A" : absl::StrCat(measurement->wrong));
}

std::string Report::Json() const {
  using Value = nlohmann::ordered_json;
  const auto wrong = [&](uint64_t count) { return options_.checks == 0 ? Value() : Value(count); };
  const auto measured = [&](const Row& row, const Measurement& measurement) {
    return Value{{"time_us", measurement.seconds * 1e6},
                 {"algbw", AlgorithmBandwidth(row, measurement)},
                 {"busbw", BusBandwidth(row, measurement)},
                 {"wrong", wrong(measurement.wrong)}};
  };
  Value results = Value::array();
  for (const Row& row : rows_) {
    results.push_back({{"size", row.bytes},
                       {"count", row.count},
                       {"type", Label(row.what.type)},
                       {"redop", OpName(options_, row.what)},
                       {"root", Root(options_, row.what)},
                       {"out_of_place", measured(row, row.out_of_place)},
                       {"in_place", row.in_place ? measured(row, *row.in_place) : Value()}});
  }
  Value devices = Value::array();
  for (int rank = 0; rank < options_.ranks(); ++rank) devices.push_back(DeviceName(options_, rank));
  const Value document = {{"operation", options_.operation.name},
                          {"ranks", options_.ranks()},
                          {"devices", devices},
                          {"iterations", options_.iterations},
                          {"results", results},
                          {"skipped", skipped_},
                          {"wrong", wrong(wrong_)},
                          {"avg_busbw", mean_bandwidth()}};
  return document.dump(2, ' ', false, Value::error_handler_t::replace) + "\n";
}

}  // namespace sccl::perf
