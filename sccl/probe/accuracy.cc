#include "sccl/probe/accuracy.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "absl/strings/str_format.h"
#include "sccl/core/arithmetic.h"

namespace sccl::probe {
namespace {

constexpr size_t kPiece = 256;
using Piece = std::array<Wide, kPiece>;

// The part of a rank's input that is meant for `receiver`, or nothing if it has no such part.
std::optional<Elements> PartFor(int receiver, const Contribution& from, const OperationInfo& info,
                                size_t ranks) {
  if (!info.split_input) return from.input;
  const uint64_t total = from.input.count();
  if (!info.uneven) return from.input.Slice(total / ranks * receiver, total / ranks);
  if (from.send_counts.size() != ranks) return std::nullopt;
  uint64_t first = 0;
  for (int rank = 0; rank <= receiver; first += from.send_counts[rank++]) {
    if (from.send_counts[rank] > total - first) return std::nullopt;
  }
  return from.input.Slice(first - from.send_counts[receiver], from.send_counts[receiver]);
}

// The value of the float `type` that is nearest to `value`.
Wide RoundTo(DataType type, Wide value) {
  return VisitType(type, [&]<class T>(T) {
    return static_cast<Wide>(Widen(Narrow<T>(static_cast<Accumulator<T>>(value))));
  });
}

Wide ReduceIntegers(DataType type, ReduceOp op, std::span<const Wide> values,
                    std::span<const Wide> factors) {
  if (op == ReduceOp::kMin) return std::ranges::min(values);
  if (op == ReduceOp::kMax) return std::ranges::max(values);
  __extension__ using Signed = __int128;
  __extension__ using Unsigned = unsigned __int128;
  const auto bits = [](Wide value) { return static_cast<Unsigned>(static_cast<Signed>(value)); };
  Unsigned total = op == ReduceOp::kProd ? 1 : op == ReduceOp::kAnd ? ~Unsigned{0} : 0;
  for (size_t rank = 0; rank < values.size(); ++rank) {
    const Unsigned x = bits(values[rank]);
    total = op == ReduceOp::kProd  ? total * x
            : op == ReduceOp::kAnd ? total & x
            : op == ReduceOp::kOr  ? total | x
            : op == ReduceOp::kXor ? total ^ x
                                   : total + x * bits(factors[rank]);
  }
  if (op == ReduceOp::kAvg) total = static_cast<Signed>(total) / std::ssize(values);
  if (type == DataType::kBool) return total != 0;
  return VisitType(
      type, [&]<class T>(T) { return static_cast<Wide>(static_cast<Accumulator<T>>(total)); });
}

struct Exact {
  Wide value = 0;
  Wide magnitude = 0;  // What the error of each rounding on the way is relative to.
};

Exact ReduceFloats(ReduceOp op, std::span<const Wide> values, std::span<const Wide> factors) {
  Exact exact = {values[0] * factors[0], std::abs(values[0] * factors[0])};
  for (size_t rank = 1; rank < values.size(); ++rank) {
    const Wide x = values[rank] * factors[rank];
    if (op == ReduceOp::kProd) {
      exact = {exact.value * x, std::abs(exact.value * x)};
    } else if (op == ReduceOp::kMin || op == ReduceOp::kMax) {
      const bool below = x < exact.value || (x == exact.value && std::signbit(x));
      if (!std::isnan(exact.value) && (std::isnan(x) || below == (op == ReduceOp::kMin))) {
        exact.value = x;
      }
    } else {
      exact = {exact.value + x, exact.magnitude + std::abs(x)};
    }
  }
  const auto divisor = static_cast<Wide>(op == ReduceOp::kAvg ? values.size() : 1);
  return {exact.value / divisor, exact.magnitude / divisor};
}

Accuracy Exactly(const Difference& difference) {
  return {JudgeAccuracy(DataType::kUint8, difference), difference, difference.unequal,
          difference.first_unequal};
}

Accuracy CheckReduction(ReduceOp op, std::span<const Elements> parts, std::span<const Wide> factors,
                        Elements output) {
  const bool floats = InfoOf(output.type).kind == TypeKind::kFloat;
  // n - 1 additions, a product or a quotient, and the rounding of the reference.
  const auto roundings = static_cast<Wide>(parts.size() + 1);
  const Wide relative = roundings * std::max(Epsilon(parts[0].type), Epsilon(output.type)) / 2;
  const Wide absolute = roundings * std::max(Tiniest(parts[0].type), Tiniest(output.type));

  Accuracy accuracy;
  DifferenceMeter meter(output.type);
  std::vector<Piece> inputs(parts.size());
  std::vector<Wide> values(parts.size());
  Piece got;
  Piece expected;
  for (uint64_t first = 0; first < output.count(); first += kPiece) {
    const size_t length = std::min<uint64_t>(kPiece, output.count() - first);
    output.Read(first, {got.data(), length});
    for (size_t r = 0; r < parts.size(); ++r) parts[r].Read(first, {inputs[r].data(), length});
    for (size_t i = 0; i < length; ++i) {
      for (size_t r = 0; r < parts.size(); ++r) values[r] = inputs[r][i];
      if (!floats) {
        expected[i] = ReduceIntegers(output.type, op, values, factors);
        continue;
      }
      const Exact exact = ReduceFloats(op, values, factors);
      expected[i] = RoundTo(output.type, exact.value);
      if (std::abs(got[i] - expected[i]) > relative * exact.magnitude + absolute &&
          accuracy.beyond_bound++ == 0) {
        accuracy.first_beyond_bound = first + i;
      }
    }
    meter.Add({got.data(), length}, {expected.data(), length});
  }
  accuracy.difference = meter.Result();
  if (!floats || op == ReduceOp::kMin || op == ReduceOp::kMax) return Exactly(accuracy.difference);
  accuracy.judgement = JudgeAccuracy(output.type, accuracy.difference);
  if (accuracy.beyond_bound > 0) {
    accuracy.judgement.Update(
        {Verdict::kError,
         absl::StrFormat("%d of %d elements are further off than rounding explains",
                         accuracy.beyond_bound, output.count())});
  }
  return accuracy;
}

}  // namespace

Accuracy CheckAccuracy(const Entry& call, std::span<const Contribution> ranks, Elements output) {
  const auto misfit = [] { return Accuracy{{Verdict::kSkip, "the buffers do not fit together"}}; };
  const OperationInfo& info = InfoOf(call.operation);
  if (call.rank < 0 || call.rank >= std::ssize(ranks)) return misfit();
  std::vector<Elements> parts;
  std::vector<Wide> factors;
  uint64_t total = 0;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    if (info.from_root && rank != call.root) continue;
    const std::optional<Elements> part = PartFor(call.rank, ranks[rank], info, ranks.size());
    if (!part || (info.reduces && part->count() != output.count())) return misfit();
    if (part->type != output.type && part->count() > 0 &&
        !(info.reduces && CanWiden(part->type, output.type))) {
      return misfit();
    }
    parts.push_back(*part);
    total += part->count();
    factors.push_back(1);
    if (call.op == ReduceOp::kPreMulSum) {
      Elements{part->type, std::as_bytes(std::span(&ranks[rank].factor, 1))}.Read(
          0, {&factors.back(), 1});
    }
  }
  if (info.reduces) {
    return call.op ? CheckReduction(*call.op, parts, factors, output) : misfit();
  }
  if (total != output.count()) return misfit();
  DifferenceMeter meter(output.type);
  uint64_t first = 0;
  for (const Elements& part : parts) {
    meter.Add(output.Slice(first, part.count()), part);
    first += part.count();
  }
  return Exactly(meter.Result());
}

}  // namespace sccl::probe
