// The verdict on each rank's part in one call.
#pragma once

#include <optional>
#include <vector>

#include "cli/compare/calls.h"
#include "sccl/probe/metrics.h"

namespace sccl::compare {

// How a fault, such as a NaN or a difference, came to a rank in a call.
enum class Cause : uint8_t {
  kSupplied,  // It is in the rank's input.
  kProduced,  // It is in the output, and in no rank's input.
  kReceived,  // It is in the output, and came or may have come from another rank.
};

struct Assessment {
  probe::Judgement judgement;
  std::optional<Cause> not_finite;
  std::optional<Cause> differs;  // From the reference or, without one, from the other ranks.
  double norm_ratio = 1;         // Of a reduction's input, to the other ranks'.
  bool stands_apart = false;
  double relative_error = 0;  // The largest of a buffer, as a whole, against the reference's.
  // One for each buffer, from the reference's or else from acc_check's result. None if not saved.
  std::vector<std::optional<probe::Difference>> inputs;
  std::vector<std::optional<probe::Difference>> outputs;
};

struct JudgeOptions {
  bool has_reference = false;  // Then only the differences from it count.
  bool acc_check = false;
};

struct JudgedCall {
  const Call& call;
  std::vector<Assessment> members;
  bool recomputed = false;  // By acc_check.
};

JudgedCall Judge(const Call& call, JudgeOptions options);

std::string DescribeNormRatio(double ratio);

// Such as "1 NaN and 2 infinities in float32[4096], from index 17". Empty if all
// elements are finite.
std::string DescribeNotFinite(const std::vector<probe::TensorRecord>& buffers);

}  // namespace sccl::compare
