#include "cli/compare/likeness.h"

#include <algorithm>
#include <cmath>

#include "cli/compare/saved_buffer.h"

namespace sccl::compare {
namespace {

using probe::Entry;
using probe::Judgement;
using probe::TensorRecord;
using probe::Verdict;

// Sums differ in their last places if the machines that took them have different vector widths.
bool SameStatistics(const TensorRecord& a, const TensorRecord& b) {
  const auto same = [](std::optional<double> x, std::optional<double> y, double tolerance) {
    return !x || !y || *x == *y || std::abs(*x - *y) <= tolerance;
  };
  const double largest = std::max(std::abs(a.max.value_or(0)), std::abs(a.min.value_or(0)));
  return a.nans == b.nans && a.positive_infinities == b.positive_infinities &&
         a.negative_infinities == b.negative_infinities && same(a.max, b.max, 0) &&
         same(a.min, b.min, 0) && same(a.mean, b.mean, 1e-12 * largest) &&
         same(a.norm, b.norm, 1e-12 * a.norm.value_or(0));
}

}  // namespace

Likeness Liken(const DumpFile& a_file, const TensorRecord& a, const DumpFile& b_file,
               const TensorRecord& b, bool always_measure, Judgement& judgement) {
  if (a.type != b.type || a.count != b.count) return {};
  if (!a.data_name.empty() && !b.data_name.empty()) {
    const auto x = SavedBuffer::OpenInDump(a_file.path, a);
    const auto y = SavedBuffer::OpenInDump(b_file.path, b);
    if (x.ok() && y.ok()) {
      const bool same = std::ranges::equal(x->elements().bytes, y->elements().bytes);
      if (same && !always_measure) return {true};
      return {same, probe::Measure(x->elements(), y->elements())};
    }
    judgement.Update({Verdict::kWarning, std::string((x.ok() ? y : x).status().message())});
  }
  return {!a.md5.empty() && !b.md5.empty() ? a.md5 == b.md5 : SameStatistics(a, b)};
}

std::string_view DifferentArgument(const Entry& a, const Entry& b, bool same_rank) {
  if (a.operation != b.operation) return "operation";
  if (a.ranks != b.ranks) return "number of ranks";
  if (a.count != b.count) return "count";
  if (a.op != b.op) return "operator";
  if (a.root != b.root) return "root or peer";
  if (!same_rank) return "";
  if (a.tag != b.tag) return "tag";
  if (a.factor != b.factor) return "factor";
  return a.send_counts != b.send_counts || a.recv_counts != b.recv_counts ? "counts" : "";
}

}  // namespace sccl::compare
