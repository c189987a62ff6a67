// Every buffer's figures, written row by row. docs/cli.md lists the columns.
#pragma once

#include <optional>
#include <ostream>
#include <string>
#include <string_view>

#include "cli/compare/judge.h"

namespace sccl::compare {

class TableWriter {
 public:
  enum class Format { kCsv, kJson };

  TableWriter(std::ostream& to, Format format);

  void Add(const JudgedCall& judged);
  void Finish();

 private:
  struct Row;
  void Write(const Row& row);
  void Cells(const Row& row);
  void Cell(std::string_view column, std::string_view text);
  void Cell(std::string_view column, std::optional<double> number);
  void RawCell(std::string_view column, std::string_view value);

  std::ostream& to_;
  const Format format_;
  bool in_header_ = false;
  bool has_rows_ = false;
  std::string line_;
};

}  // namespace sccl::compare
