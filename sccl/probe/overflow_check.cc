// overflow_check: who supplied a value that is not finite, or whether the call produced it.

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "sccl/probe/inquiry.h"

namespace sccl::probe {
namespace {

std::string DescribeBad(const Summary& summary) {
  const uint64_t infinities = summary.bad() - summary.nans;
  if (summary.bad() == 1) {
    return absl::StrCat(infinities == 0 ? "a NaN" : "an infinity", " at index ", summary.first_bad);
  }
  return absl::StrFormat("%d values that are not finite (%d NaN), the first at index %d",
                         summary.bad(), summary.nans, summary.first_bad);
}

}  // namespace

void CheckOverflow(Inquiry& inquiry) {
  const auto ballots = inquiry.ballots();
  const auto first_bad = [&](Side side) {
    return std::ranges::find_if(
        ballots, [side](const Ballot& ballot) { return ballot.summaries[side].bad() != 0; });
  };
  // SCCL reduces with threads and kernels alone, and never with atomic additions.
  const OverflowSource mode = inquiry.config().overflow_check->check_mode;
  const bool all = mode == OverflowSource::kAll;
  const bool reduces = inquiry.call().info().reduces;
  FindingRecord finding{.task = "overflow_check", .kind = ""};
  if (const auto supplier = first_bad(kInput); supplier != ballots.end()) {
    if (!all) return;
    for (const Ballot& ballot : ballots) {
      if (ballot.summaries[kInput].bad() != 0) finding.ranks.push_back(ballot.world_rank);
    }
    const size_t more = finding.ranks.size() - 1;
    finding.kind = "supplied";
    finding.index = supplier->summaries[kInput].first_bad;
    finding.message = absl::StrCat(
        "rank ", supplier->world_rank, " supplied ", DescribeBad(supplier->summaries[kInput]),
        more == 0 ? "" : absl::StrCat("; bad values came from ", more + 1, " ranks in all"));
  } else if (const auto receiver = first_bad(kOutput); receiver != ballots.end()) {
    if (!all && (mode != OverflowSource::kAicore || !reduces)) return;
    finding.kind = "produced";
    finding.index = receiver->summaries[kOutput].first_bad;
    finding.message = absl::StrFormat(
        "all inputs were finite, but the %s %s gave %s, on rank %d",
        NameOf(inquiry.call().signature.output_type), reduces ? "reduction" : "copy",
        DescribeBad(receiver->summaries[kOutput]), receiver->world_rank);
  } else {
    return;
  }
  inquiry.watch().timeline->WithMemory([](Timeline::Memory& memory) { ++memory.overflows; });
  inquiry.Report(std::move(finding), /*shared=*/!inquiry.call().info().pairwise);
  inquiry.KeepBuffers();
}

}  // namespace sccl::probe
