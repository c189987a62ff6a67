// grad_probe: a reduction's buffers as gradients, and the ranks whose own stand apart.

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "sccl/probe/csv.h"
#include "sccl/probe/formats.h"
#include "sccl/probe/inquiry.h"
#include "sccl/probe/numbers.h"
#include "sccl/probe/writer.h"

namespace sccl::probe {
namespace {

// With fewer signs than this, chance alone could give a rank the gap that flags it.
constexpr uint64_t kLeastSigns = 256;
constexpr double kSignGap = 0.3;

std::string Header(const GradProbeConfig& task) {
  std::string header = absl::StrCat("param_name,", task.grad_level == 0 ? "MD5," : "");
  if (task.grad_level == 2) {
    double lower = -Summary::kInfinity;
    for (const double bound : task.bounds) {
      absl::StrAppend(&header, "\"(", std::exchange(lower, bound), ", ", bound, "]\",");
    }
    absl::StrAppend(&header, "\"(", lower, ", inf)\",zeros,");
  }
  return header + "max,min,norm,shape\n";
}

// The share of the elements in each interval, and then that of the zeros.
std::string Shares(const Reading& reading, const std::vector<double>& bounds) {
  std::vector<uint64_t> counts(bounds.size() + 2);
  for (uint64_t i = 0; i < reading.count; ++i) {
    const double value = ValueAt(reading.type, reading.copy->data(), i);
    if (!std::isnan(value)) ++counts[std::ranges::lower_bound(bounds, value) - bounds.begin()];
    if (value == 0) ++counts.back();
  }
  std::string cells;
  for (const uint64_t count : counts) {
    absl::StrAppendFormat(&cells, "%.9g,",
                          static_cast<double>(count) / static_cast<double>(reading.count));
  }
  return cells;
}

void Write(Files& files, const Place& place, const std::string& name, const Reading& reading) {
  const GradProbeConfig& task = *place.session->config.grad_probe;
  const std::string folder = absl::StrCat(place.root, "/rank", place.rank);
  std::string row = CsvText(name) + ",";
  if (task.grad_level == 0) {
    absl::StrAppend(&row, Md5(*reading.copy), ",");
  } else {
    Bytes signs(reading.count);
    for (uint64_t i = 0; i < reading.count; ++i) {
      signs[i] = static_cast<std::byte>(ValueAt(reading.type, reading.copy->data(), i) > 0);
    }
    files.Save(absl::StrCat(folder, "/step", place.step, "/", FileNameFor(name), ".npy"),
               NpyHeader(DataType::kBool, reading.count), signs);
  }
  if (task.grad_level == 2) row += Shares(reading, task.bounds);
  const TensorRecord record = reading.Record(SummaryMode());
  for (const auto& figure : {record.max, record.min, record.norm}) {
    absl::StrAppend(&row, figure ? absl::StrFormat("%.17g", *figure) : "", ",");
  }
  absl::StrAppend(&row, "[", reading.count, "]\n");
  files.Append(absl::StrCat(folder, "/grad_summary_", place.step, ".csv"),
               {[&task] { return Header(task); }}, row);
}

// Adds a rank to a finding, whose message is about the first.
void Accuse(FindingRecord& finding, int rank, std::string_view why) {
  if (finding.ranks.empty()) finding.message = absl::StrCat("rank ", rank, why);
  finding.ranks.push_back(rank);
}

FindingRecord OddNorms(std::span<const Ballot> ballots, uint64_t count) {
  FindingRecord finding{"grad_probe", "norm", /*is_error=*/false};
  std::vector<double> norms;
  for (const Ballot& ballot : ballots) norms.push_back(std::sqrt(ballot.summaries[kInput].squares));
  const std::vector<double> ratios = NormRatios(norms);
  for (size_t i = 0; i < ballots.size(); ++i) {
    if (!StandsApart(ratios[i], ballots.size(), count)) continue;
    Accuse(finding, ballots[i].world_rank,
           absl::StrFormat("'s input has %.3g times the norm of the other ranks'", ratios[i]));
  }
  return finding;
}

FindingRecord OddSigns(std::span<const Ballot> ballots) {
  FindingRecord finding{"grad_probe", "signs", /*is_error=*/false};
  std::vector<double> shares;
  for (const Ballot& ballot : ballots) {
    if (ballot.agreement >= 0) shares.push_back(ballot.agreement);
  }
  if (shares.size() < 3) return finding;
  std::ranges::sort(shares);
  const double usual = shares[(shares.size() - 1) / 2];
  for (const Ballot& ballot : ballots) {
    if (ballot.agreement < 0 || ballot.agreement >= usual - kSignGap) continue;
    Accuse(finding, ballot.world_rank,
           absl::StrFormat("'s input shares %.0f%% of its signs with the result, and most %.0f%%",
                           100 * ballot.agreement, 100 * usual));
  }
  return finding;
}

}  // namespace

double SignAgreement(const Inquiry& inquiry) {
  const int rank = inquiry.watch().position.rank;
  const Inquiry::Exchange packed = inquiry.Repeat();
  Call call = packed.call;
  call.extras = &packed.extras;
  const Elements output = inquiry.elements(kOutput);
  const Elements input =
      inquiry.elements(kInput).Slice(call.InputBlock(rank, rank).offset, output.count());
  uint64_t signs = 0;
  uint64_t equal = 0;
  for (uint64_t i = 0; i < output.count(); ++i) {
    const double own = ValueAt(input.type, input.bytes.data(), i);
    const double all = ValueAt(output.type, output.bytes.data(), i);
    if (own == 0 || std::isnan(own) || std::isnan(all)) continue;
    ++signs;
    equal += (own > 0 ? all > 0 : all < 0) ? 1 : 0;
  }
  return signs < kLeastSigns ? -1 : static_cast<double>(equal) / static_cast<double>(signs);
}

void ProbeGradients(Inquiry& inquiry) {
  const Draft& draft = inquiry.draft();
  for (const Side side : kSides) {
    const Reading& reading = draft.readings[side];
    if (!inquiry.writes() || reading.count == 0) continue;
    Writer::Get().Post(
        reading.copy->size(),
        [place = draft.place, name = draft.entry.name + (side == kInput ? ".input" : ".output"),
         reading](Files& files) { Write(files, place, name, reading); });
  }
  // A rank that outweighs the others sets the result's signs, so those then say nothing.
  FindingRecord finding = OddNorms(inquiry.ballots(), draft.readings[kInput].count);
  if (finding.ranks.empty()) finding = OddSigns(inquiry.ballots());
  if (!finding.ranks.empty()) inquiry.Report(std::move(finding), /*shared=*/true);
}

}  // namespace sccl::probe
