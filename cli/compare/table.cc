#include "cli/compare/table.h"

#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "cli/compare/report.h"
#include "cli/printable.h"
#include "sccl/probe/csv.h"

namespace sccl::compare {
namespace {

using probe::Difference;
using probe::TensorRecord;

struct Statistic {
  std::optional<double> TensorRecord::* field;
  std::array<std::string_view, 4> columns;
};
constexpr Statistic kStatistics[] = {
    {&TensorRecord::max, {"max", "reference_max", "max_diff", "max_relative_diff"}},
    {&TensorRecord::min, {"min", "reference_min", "min_diff", "min_relative_diff"}},
    {&TensorRecord::mean, {"mean", "reference_mean", "mean_diff", "mean_relative_diff"}},
    {&TensorRecord::norm, {"norm", "reference_norm", "norm_diff", "norm_relative_diff"}}};

}  // namespace

struct TableWriter::Row {
  int64_t step = 0;
  int rank = 0;
  std::string_view call = {};
  probe::Judgement judgement = {};
  std::string buffer = {};
  const TensorRecord* test = nullptr;  // Null in the one row of a call without buffers.
  const TensorRecord* reference = nullptr;
  std::optional<Difference> difference = {};
};

TableWriter::TableWriter(std::ostream& to, Format format) : to_(to), format_(format) {
  in_header_ = format == Format::kCsv;
  if (in_header_) Write({});
  in_header_ = false;
}

void TableWriter::Add(const JudgedCall& judged) {
  for (size_t m = 0; m < judged.members.size(); ++m) {
    const Member& member = judged.call.members[m];
    const Assessment& assessment = judged.members[m];
    Row row = {judged.call.step, member.world_rank, member.entry.name, assessment.judgement};
    if (member.entry.inputs.empty() && member.entry.outputs.empty()) Write(row);
    for (const bool input : {true, false}) {
      const auto side = input ? &probe::Entry::inputs : &probe::Entry::outputs;
      const auto& differences = input ? assessment.inputs : assessment.outputs;
      const size_t count = (member.entry.*side).size();
      const bool paired = member.reference && ((*member.reference).*side).size() == count;
      for (size_t i = 0; i < count; ++i) {
        row.buffer = absl::StrCat(input ? "input." : "output.", i);
        row.test = &(member.entry.*side)[i];
        row.reference = paired ? &((*member.reference).*side)[i] : nullptr;
        row.difference = i < differences.size() ? differences[i] : std::nullopt;
        Write(row);
      }
    }
  }
}

void TableWriter::Finish() {
  if (format_ == Format::kJson) to_ << (has_rows_ ? "\n]\n" : "[]\n");
}

void TableWriter::Write(const Row& row) {
  const bool json = format_ == Format::kJson;
  line_ = !json ? "" : std::exchange(has_rows_, true) ? ",\n{" : "[\n{";
  Cells(row);
  line_.back() = json ? '}' : '\n';
  to_ << line_;
}

void TableWriter::Cells(const Row& row) {
  static const TensorRecord kNone;
  const auto only_if = [](bool known, double x) { return known ? std::optional(x) : std::nullopt; };
  const auto count = [&](std::string_view column, bool known, uint64_t number) {
    RawCell(column, known ? absl::AlphaNum(number).Piece() : "");
  };
  const bool has_buffer = row.test != nullptr;
  const TensorRecord& test = has_buffer ? *row.test : kNone;
  const TensorRecord& reference = row.reference != nullptr ? *row.reference : kNone;
  count("step", true, row.step);
  count("rank", true, row.rank);
  Cell("call", row.call);
  Cell("buffer", row.buffer);
  Cell("verdict", NameOf(row.judgement.verdict));
  Cell("reason", row.judgement.reason);
  Cell("dtype", has_buffer ? NameOf(test.type) : "");
  count("count", has_buffer, test.count);
  count("nan_count", has_buffer, test.nans);
  count("inf_count", has_buffer, test.positive_infinities + test.negative_infinities);
  for (const auto& [field, columns] : kStatistics) {
    const std::optional<double> t = test.*field;
    const std::optional<double> g = reference.*field;
    Cell(columns[0], t);
    Cell(columns[1], g);
    Cell(columns[2], only_if(t && g, t.value_or(0) - g.value_or(0)));
    Cell(columns[3],
         only_if(t && g, static_cast<double>(probe::RelativeError(t.value_or(1), g.value_or(1)))));
  }
  Cell("md5", test.md5);
  Cell("reference_md5", reference.md5);

  const Difference d = row.difference.value_or(Difference());
  const bool measured = row.difference && d.comparable;
  count("unequal", row.difference.has_value(), d.unequal);
  Cell("cosine", measured ? d.cosine : std::nullopt);
  Cell("max_abs_err", only_if(measured, d.max_abs_error));
  Cell("max_relative_err", only_if(measured, d.max_relative_error));
  Cell("euc_dist", only_if(measured, d.distance));
  Cell("one_thousandth_ratio", only_if(measured, d.ShareUnder(0.001)));
  Cell("five_thousandths_ratio", only_if(measured, d.ShareUnder(0.005)));
  count("beyond_last_place", measured, d.beyond_last_place);
}

void TableWriter::Cell(std::string_view column, std::string_view text) {
  RawCell(column, text.empty()               ? ""
                  : format_ == Format::kJson ? JsonString(text)
                                             : probe::CsvText(cli::Printable(text)));
}

void TableWriter::Cell(std::string_view column, std::optional<double> number) {
  if (!number) return RawCell(column, "");
  std::array<char, 32> digits;
  const std::string_view text(digits.data(),
                              std::to_chars(digits.begin(), digits.end(), *number).ptr);
  if (std::isfinite(*number)) return RawCell(column, text);
  Cell(column, std::isnan(*number) ? "nan" : text);
}

void TableWriter::RawCell(std::string_view column, std::string_view value) {
  if (format_ == Format::kCsv) {
    line_.append(in_header_ ? column : value).push_back(',');
  } else if (!value.empty()) {
    absl::StrAppend(&line_, "\"", column, "\":", value, ",");
  }
}

}  // namespace sccl::compare
