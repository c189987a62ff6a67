#include "sccl/probe/metrics.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "absl/strings/str_format.h"
#include "sccl/core/arithmetic.h"

namespace sccl::probe {
namespace {

// A float type's mantissa bits and least normal exponent. Integers borrow those of float64.
std::pair<int, int> FormatOf(DataType type) {
  // clang-format off
  switch (type) {
    case DataType::kFloat8E4M3: return {3, -6};
    case DataType::kFloat8E4M3Fnuz: return {3, -7};
    case DataType::kFloat8E5M2: return {2, -14};
    case DataType::kFloat8E5M2Fnuz: return {2, -15};
    case DataType::kFloat16: return {10, -14};
    case DataType::kBfloat16: return {7, -126};
    case DataType::kFloat32: return {23, -126};
    default: return {52, -1022};
  }
  // clang-format on
}

Judgement Error(std::string reason) { return {Verdict::kError, std::move(reason)}; }

// What makes a buffer wrong whatever the rest of its call is like.
Judgement JudgeBuffer(std::string_view side, const BufferPair& pair) {
  const TensorRecord& test = pair.test;
  const TensorRecord& reference = pair.reference;
  if (test.type != reference.type || test.count != reference.count) {
    return Error(absl::StrFormat("the %s is %s[%d], not %s[%d]", side, NameOf(test.type),
                                 test.count, NameOf(reference.type), reference.count));
  }
  if (test.nans > 0 && reference.nans == 0) {
    return Error(absl::StrFormat("the %s has a NaN that the reference lacks", side));
  }
  if ((test.positive_infinities > 0 && reference.positive_infinities == 0) ||
      (test.negative_infinities > 0 && reference.negative_infinities == 0)) {
    return Error(absl::StrFormat("the %s has an infinity that the reference lacks", side));
  }
  if (!test.md5.empty() && !reference.md5.empty() && test.md5 != reference.md5) {
    return Error(absl::StrFormat("the %s's checksum differs", side));
  }
  if (pair.difference && !pair.difference->comparable) {
    return {Verdict::kWarning,
            absl::StrFormat("the %ss have NaNs or infinities in different places", side)};
  }
  return {};
}

// The worst of some buffers. A figure is empty if none of them has it.
struct Closeness {
  explicit Closeness(std::span<const BufferPair> pairs) {
    for (const auto& [test, reference, difference] : pairs) {
      if (test.norm && reference.norm) {
        const auto error = static_cast<double>(RelativeError(*test.norm, *reference.norm));
        norm_error = std::max(norm_error.value_or(0), error);
        noise = std::max(noise, static_cast<double>(Epsilon(test.type)));
      }
      if (!difference || !difference->comparable) continue;
      share = std::min(share.value_or(1), difference->ShareUnder(0.001));
      if (difference->cosine) cosine = std::min(cosine.value_or(1), *difference->cosine);
    }
  }

  std::optional<double> norm_error;
  std::optional<double> share;
  std::optional<double> cosine;
  double noise = 0;  // The error in a norm that rounding alone explains.
};

Judgement JudgeGrowth(const Closeness& in, const Closeness& out) {
  if (in.share && out.share && *in.share > 0.9 && *out.share < 0.6) {
    return Error(absl::StrFormat("%.3g%% of the input is within 0.1%%, but %.3g%% of the output",
                                 100 * *in.share, 100 * *out.share));
  }
  Judgement judgement;
  if (in.cosine && out.cosine && *in.cosine > 0.9 && *in.cosine - *out.cosine > 0.1) {
    judgement = {Verdict::kWarning,
                 absl::StrFormat("the cosine falls from %.3g to %.3g", *in.cosine, *out.cosine)};
  }
  if (!in.norm_error || !out.norm_error) return judgement;
  const bool spoiled = *in.norm_error < 0.1 && *out.norm_error > 0.5;
  if (spoiled || *out.norm_error > 10 * std::max(*in.norm_error, out.noise)) {
    judgement.Update({spoiled ? Verdict::kError : Verdict::kWarning,
                      absl::StrFormat("the norm's relative error grows from %.3g to %.3g",
                                      *in.norm_error, *out.norm_error)});
  }
  return judgement;
}

}  // namespace

void Elements::Read(uint64_t first, std::span<Wide> values) const {
  VisitType(type, [&](auto element) {
    for (size_t i = 0; i < values.size(); ++i) {
      std::memcpy(&element, bytes.data() + (first + i) * sizeof(element), sizeof(element));
      values[i] = static_cast<Wide>(Widen(element));
    }
  });
}

Wide Epsilon(DataType type) { return std::ldexp(Wide{1}, -FormatOf(type).first); }
Wide Tiniest(DataType type) { return std::ldexp(Epsilon(type), FormatOf(type).second); }

Wide RelativeError(Wide test, Wide reference, Wide epsilon) {
  return std::abs((test - reference) / (reference == 0 ? epsilon : reference));
}

std::vector<double> NormRatios(std::span<const double> norms) {
  std::vector<double> ratios(norms.size(), 1);
  if (norms.size() < 2) return ratios;
  std::vector<double> sorted(norms.begin(), norms.end());
  std::ranges::sort(sorted);
  for (size_t i = 0; i < norms.size(); ++i) {
    const auto other = [&](size_t place) { return sorted[place + (norms[i] <= sorted[place])]; };
    // Of two middle values the nearer, so that one odd rank of three is no yardstick for the rest.
    const double yardstick =
        std::clamp(norms[i], other((norms.size() - 2) / 2), other((norms.size() - 1) / 2));
    if (yardstick > 0 && std::isfinite(yardstick)) ratios[i] = norms[i] / yardstick;
  }
  return ratios;
}

double Difference::ShareUnder(double limit) const {
  const uint64_t under =
      under_limit.at(std::ranges::find(kErrorLimits, limit) - kErrorLimits.data());
  return count == 0 ? 1 : static_cast<double>(under) / static_cast<double>(count);
}

void DifferenceMeter::Add(std::span<const Wide> test, std::span<const Wide> reference) {
  const Wide epsilon = Epsilon(type_);
  const int least_exponent = FormatOf(type_).second;
  const Wide places = SizeOf(type_) <= 2 ? 1 : 32;
  Difference& d = so_far_;
  for (size_t i = 0; i < test.size(); ++i, ++d.count) {
    const Wide t = test[i];
    const Wide g = reference[i];
    const bool equal = std::isnan(t) ? std::isnan(g) : t == g && std::signbit(t) == std::signbit(g);
    if (!equal && d.unequal++ == 0) d.first_unequal = d.count;
    const bool finite = std::isfinite(t) && std::isfinite(g);
    d.comparable = d.comparable && (finite || equal);
    if (finite) {
      dot_ += t * g;
      test_squares_ += t * t;
      reference_squares_ += g * g;
    }
    if (equal) {
      for (uint64_t& under : d.under_limit) ++under;
    } else if (finite) {
      const Wide error = std::abs(t - g);
      const auto relative = static_cast<double>(RelativeError(t, g, epsilon));
      error_squares_ += error * error;
      d.max_abs_error = std::max(d.max_abs_error, static_cast<double>(error));
      d.max_relative_error = std::max(d.max_relative_error, relative);
      for (size_t k = 0; k < kErrorLimits.size(); ++k)
        d.under_limit[k] += relative < kErrorLimits[k];
      const int exponent = g == 0 ? least_exponent : std::max(std::ilogb(g), least_exponent);
      d.beyond_last_place += error > std::ldexp(places * epsilon, exponent);
    }
  }
}

void DifferenceMeter::Add(Elements test, Elements reference) {
  std::array<Wide, 256> t;
  std::array<Wide, t.size()> g;
  for (uint64_t first = 0; first < test.count(); first += t.size()) {
    const size_t length = std::min<uint64_t>(t.size(), test.count() - first);
    test.Read(first, {t.data(), length});
    reference.Read(first, {g.data(), length});
    Add({t.data(), length}, {g.data(), length});
  }
}

Difference DifferenceMeter::Result() const {
  Difference result = so_far_;
  result.distance = static_cast<double>(std::sqrt(error_squares_));
  if (test_squares_ == 0 && reference_squares_ == 0) {
    result.cosine = 1;
  } else if (test_squares_ != 0 && reference_squares_ != 0) {
    const Wide cosine = dot_ / (std::sqrt(test_squares_) * std::sqrt(reference_squares_));
    result.cosine = std::clamp(static_cast<double>(cosine), -1.0, 1.0);
  }
  return result;
}

Difference Measure(Elements test, Elements reference) {
  DifferenceMeter meter(test.type);
  meter.Add(test, reference);
  return meter.Result();
}

Judgement JudgeCall(std::span<const BufferPair> inputs, std::span<const BufferPair> outputs) {
  Judgement judgement;
  for (const BufferPair& input : inputs) judgement.Update(JudgeBuffer("input", input));
  for (const BufferPair& output : outputs) judgement.Update(JudgeBuffer("output", output));
  judgement.Update(JudgeGrowth(Closeness(inputs), Closeness(outputs)));
  return judgement;
}

Judgement JudgeAccuracy(DataType type, const Difference& difference) {
  if (difference.unequal == 0) return {};
  if (InfoOf(type).kind != TypeKind::kFloat) {
    return Error(absl::StrFormat("%d of %d elements differ", difference.unequal, difference.count));
  }
  if (!difference.comparable) return Error("NaNs or infinities are in different places");
  if (difference.cosine && *difference.cosine <= 0.99) {
    return Error(absl::StrFormat("the cosine is %.4g", *difference.cosine));
  }
  if (difference.max_abs_error < 0.001) return {};
  const bool narrow = SizeOf(type) <= 2;
  for (const auto& [limit, verdict] : {std::pair(narrow ? 0.01 : 0.001, Verdict::kError),
                                       std::pair(narrow ? 0.001 : 0.0001, Verdict::kWarning)}) {
    if (const double share = 1 - difference.ShareUnder(limit); share >= limit) {
      return {verdict, absl::StrFormat("%.3g%% of the elements have a relative error over %g",
                                       100 * share, limit)};
    }
  }
  return {};
}

}  // namespace sccl::probe
