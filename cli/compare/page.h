// The comparison as one web page: page.html, with the figures that its script draws.
#pragma once

#include <cmath>
#include <cstdint>
#include <deque>
#include <map>
#include <ostream>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/status/statusor.h"
#include "cli/compare/judge.h"

namespace sccl::compare {

// The heat map has a row for each rank, and a column for each name in each step.
class PageWriter {
 public:
  static constexpr size_t kMaxCells = size_t{1} << 24;

  explicit PageWriter(const Dump& dump);

  void Add(const JudgedCall& judged);

  // `report` is the summary's JSON. Fails if there were more than kMaxCells.
  absl::Status Write(std::string_view report, std::ostream& to);

 private:
  struct Cell {
    uint8_t state = 0;  // 0 if the rank has no such call. page.html names the bits.
    uint32_t reason = 0;
    float input_norm = NAN;
    float output_norm = NAN;
  };
  struct Column {
    int64_t step;
    uint64_t order;
    std::string name;
    bool reduces;
    std::vector<Cell> cells;
  };

  std::map<int, size_t> rows_;  // By world rank.
  std::deque<Column> columns_;
  absl::flat_hash_map<std::string_view, Column*> columns_of_step_;
  absl::flat_hash_map<std::string, uint32_t> reasons_ = {{"", 0}};
  bool too_large_ = false;
};

}  // namespace sccl::compare
