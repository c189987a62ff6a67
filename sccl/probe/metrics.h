// How far apart two buffers are, and what that means. "Metrics" in docs/cli.md defines each figure.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "sccl/core/types.h"
#include "sccl/probe/record.h"

namespace sccl::probe {

// Holds every value of every element type exactly.
using Wide = long double;

// Elements in host memory, at any alignment.
struct Elements {
  uint64_t count() const { return bytes.size() / SizeOf(type); }
  Elements Slice(uint64_t first, uint64_t length) const {
    return {type, bytes.subspan(first * SizeOf(type), length * SizeOf(type))};
  }
  // Fills `values` with the elements from `first` on.
  void Read(uint64_t first, std::span<Wide> values) const;

  DataType type = DataType::kUint8;
  std::span<const std::byte> bytes;
};

// The gap between 1 and the next value of a float type, and its least positive value.
Wide Epsilon(DataType type);
Wide Tiniest(DataType type);

inline constexpr auto kErrorLimits = std::to_array({0.0001, 0.001, 0.005, 0.01});

// Between a buffer under test and a reference. Where both hold the same NaN or infinity, both
// count as zero.
struct Difference {
  // The share of the elements whose relative error is under `limit`, one of kErrorLimits.
  double ShareUnder(double limit) const;

  uint64_t count = 0;
  uint64_t unequal = 0;  // -0 differs from 0, and all NaNs are equal.
  std::optional<uint64_t> first_unequal;
  bool comparable = true;        // False if NaNs or infinities are in different places.
  std::optional<double> cosine;  // Empty if only one side is all zero.
  double max_abs_error = 0;
  double max_relative_error = 0;
  double distance = 0;  // Euclidean.
  std::array<uint64_t, kErrorLimits.size()> under_limit = {};
  uint64_t beyond_last_place = 0;  // Off by over 1 unit, or 32 in a type of 32 bits or more.
};

// Measures a Difference piece by piece, so that neither buffer need be in memory at once.
class DifferenceMeter {
 public:
  // `type` is that of the buffer under test.
  explicit DifferenceMeter(DataType type) : type_(type) {}

  void Add(std::span<const Wide> test, std::span<const Wide> reference);
  void Add(Elements test, Elements reference);
  Difference Result() const;

 private:
  DataType type_;
  Difference so_far_;
  Wide dot_ = 0;
  Wide test_squares_ = 0;
  Wide reference_squares_ = 0;
  Wide error_squares_ = 0;
};

// The buffers have equal counts, and may have different types.
Difference Measure(Elements test, Elements reference);

// abs((test - reference) / reference). Where the reference is 0, `epsilon` is first added to both.
Wide RelativeError(Wide test, Wide reference, Wide epsilon = Epsilon(DataType::kFloat64));

// Each rank's norm over the median of the other ranks'. It is 1 where they give no yardstick.
std::vector<double> NormRatios(std::span<const double> norms);

// Whether such a ratio, among `ranks` buffers of `count` elements, is tenfold or more either way.
// A low one counts only if it takes more than chance, and it is clear which rank is the odd one.
constexpr bool StandsApart(double ratio, size_t ranks, uint64_t count) {
  return ratio >= 10 || (ratio <= 0.1 && ranks > 2 && count >= 16);
}

// In rising severity.
enum class Verdict : uint8_t { kSkip, kPass, kWarning, kError };
inline constexpr auto kVerdictNames =
    std::to_array<std::string_view>({"skip", "pass", "warning", "error"});
constexpr std::string_view NameOf(Verdict verdict) {
  return kVerdictNames[static_cast<size_t>(verdict)];
}

struct Judgement {
  // Takes the worse of the two, or this one if they are equally bad.
  void Update(Judgement other) {
    if (other.verdict > verdict) *this = std::move(other);
  }

  Verdict verdict = Verdict::kPass;
  std::string reason = {};  // Empty for a pass.
};

// A buffer of one call in two dumps.
struct BufferPair {
  const TensorRecord& test;
  const TensorRecord& reference;
  std::optional<Difference> difference = {};  // If both were saved.
};

// Looks for the call where good inputs became bad outputs.
Judgement JudgeCall(std::span<const BufferPair> inputs, std::span<const BufferPair> outputs);

// acc_check's verdict on a result of `type`, from its difference to the reference.
Judgement JudgeAccuracy(DataType type, const Difference& difference);

}  // namespace sccl::probe
