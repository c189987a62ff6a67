// SCCL_ALGO, and a call's own request, which has the same grammar.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "sccl/core/operation.h"

namespace sccl {

// Within a host, between hosts and between pods.
inline constexpr size_t kLevels = 3;

// What is asked for one operation. Names are spelled as registered, and empty ones are automatic.
struct AlgorithmWish {
  bool automatic() const { return *this == AlgorithmWish(); }
  bool operator==(const AlgorithmWish&) const = default;

  // The request that asks this of every operation. Empty if automatic.
  std::string Text() const;

  std::string flat;  // One algorithm over all ranks. If it is set, no level is.
  std::array<std::string, kLevels> levels;
};

struct AlgorithmRequest {
  // `names` are the algorithms that exist. An error is InvalidArgument, and reads "expected
  // <the rule>, but position <n> has <text>". Sends and receives are always automatic.
  static absl::StatusOr<AlgorithmRequest> Parse(std::string_view text,
                                                std::span<const std::string_view> names);

  const AlgorithmWish& For(Operation operation) const {
    return wishes[static_cast<size_t>(operation)];
  }

  // Requests with one meaning have one text, which Parse takes back. Empty if all is automatic.
  std::string Text() const;

  std::array<AlgorithmWish, kOperations.size()> wishes;
};

}  // namespace sccl
