// The results of `sccl perf`, as nccl-tests' table and as JSON.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "cli/perf/options.h"

namespace sccl::perf {

struct Measurement {
  double seconds;  // Per call.
  uint64_t wrong;  // Elements, over all ranks and checks.
};

struct Row {
  Case what;
  size_t bytes;  // Of the whole array.
  size_t count;  // Elements in one rank's block, on average.
  Measurement out_of_place;
  std::optional<Measurement> in_place;
};

// Only rank 0 has one.
class Report {
 public:
  // Prints the table's heading. `pids` has each rank's process.
  Report(const Options& options, const std::vector<int>& pids);

  void Add(const Row& row);
  void Skip(const Case& what, std::string_view reason);

  // Prints the footer, and writes the JSON.
  absl::Status Finish() const;

 private:
  void Print(std::string_view text) const;
  double BusBandwidth(const Row& row, const Measurement& measurement) const;
  std::string Columns(const Row& row, const std::optional<Measurement>& measurement) const;
  std::string Json() const;
  double mean_bandwidth() const { return measurements_ == 0 ? 0 : bandwidth_sum_ / measurements_; }

  const Options& options_;
  std::vector<Row> rows_;  // Kept only for JSON.
  std::vector<std::string> skipped_;
  uint64_t wrong_ = 0;
  double bandwidth_sum_ = 0;
  double measurements_ = 0;
};

}  // namespace sccl::perf
