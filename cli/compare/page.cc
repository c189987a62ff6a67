#include "cli/compare/page.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "cli/compare/report.h"

namespace sccl::compare {
namespace {

constexpr std::string_view kPage =
#include "cli/compare/page.inc"
    ;

// 0 to 15: a relative error from 1e-8 to 1, or a norm from 1 to 10 times or a tenth of the others'.
int HeatOf(const Member& member, const Assessment& assessment) {
  if (member.reference && !assessment.differs) return 0;
  const double share = member.reference ? 1 + std::log10(assessment.relative_error) / 8
                                        : std::abs(std::log10(assessment.norm_ratio));
  const int heat = static_cast<int>(std::lround(15 * std::fmin(std::fmax(share, 0), 1)));
  return std::max(heat, assessment.differs ? 2 : 0);
}

uint8_t StateOf(const Member& member, const Assessment& assessment) {
  constexpr int kNotFinite = 8;
  return static_cast<uint8_t>(
      (1 + static_cast<int>(assessment.judgement.verdict)) |
      (assessment.not_finite == Cause::kSupplied || assessment.not_finite == Cause::kProduced
           ? kNotFinite
           : 0) |
      HeatOf(member, assessment) << 4);
}

float NormOf(const std::vector<probe::TensorRecord>& buffers) {
  double norm = NAN;
  for (const probe::TensorRecord& buffer : buffers) {
    if (buffer.norm) norm = std::isnan(norm) ? *buffer.norm : std::hypot(norm, *buffer.norm);
  }
  return static_cast<float>(norm);
}

}  // namespace

PageWriter::PageWriter(const Dump& dump) {
  size_t row = 0;
  for (const int rank : dump.Ranks()) rows_[rank] = row++;
}

void PageWriter::Add(const JudgedCall& judged) {
  const Call& call = judged.call;
  too_large_ |= columns_.size() * rows_.size() > kMaxCells;
  if (too_large_) return;
  if (!columns_.empty() && columns_.back().step != call.step) columns_of_step_.clear();
  auto place = columns_of_step_.find(call.first().name);
  if (place == columns_of_step_.end()) {
    Column& added = columns_.emplace_back(Column{call.step, call.first().order, call.first().name,
                                                 call.reduces(), std::vector<Cell>(rows_.size())});
    place = columns_of_step_.emplace(added.name, &added).first;
  }
  for (size_t i = 0; i < call.members.size(); ++i) {
    const Member& member = call.members[i];
    const Assessment& assessment = judged.members[i];
    place->second->cells[rows_[member.world_rank]] = {
        StateOf(member, assessment),
        reasons_.try_emplace(assessment.judgement.reason, reasons_.size()).first->second,
        NormOf(member.entry.inputs), NormOf(member.entry.outputs)};
  }
}

absl::Status PageWriter::Write(std::string_view report, std::ostream& to) {
  if (too_large_) {
    return absl::InvalidArgumentError(absl::StrCat("--html: calls times ranks is over ", kMaxCells,
                                                   "; choose fewer calls with --step"));
  }
  std::vector<const Column*> columns;
  for (const Column& column : columns_) columns.push_back(&column);
  std::ranges::stable_sort(columns, {},
                           [](const Column* c) { return std::pair(c->step, c->order); });
  std::vector<std::string> reasons(reasons_.size());
  for (const auto& [reason, number] : reasons_) reasons[number] = JsonString(reason);

  const auto list = [&](std::string_view key, auto text) {
    to << ",\n\"" << key << "\":[";
    for (const Column* column : columns) to << (column == columns[0] ? "" : ",") << text(*column);
    to << "]";
  };
  // One field of every cell, column by column, as the base64 of a typed array.
  const auto packed = [&](std::string_view key, auto field) {
    std::string bytes;
    for (const Column* column : columns) {
      for (const Cell& cell : column->cells) {
        bytes.append(reinterpret_cast<const char*>(&(cell.*field)), sizeof(cell.*field));
      }
    }
    to << ",\n\"" << key << "\":\"" << absl::Base64Escape(bytes) << "\"";
  };
  const std::pair<std::string_view, std::string_view> halves = absl::StrSplit(kPage, "@DATA@");
  to << halves.first << "{\"report\":" << report << ",\"reasons\":[" << absl::StrJoin(reasons, ",")
     << "]";
  list("names", [](const Column& column) { return JsonString(column.name); });
  list("steps", [](const Column& column) { return column.step; });
  list("reduces", [](const Column& column) { return column.reduces; });
  packed("state", &Cell::state);
  packed("reason", &Cell::reason);
  packed("inputNorm", &Cell::input_norm);
  packed("outputNorm", &Cell::output_norm);
  to << "}" << halves.second;
  return absl::OkStatus();
}

}  // namespace sccl::compare
