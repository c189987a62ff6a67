// Early returns on absl::Status, and what each status code means in SCCL:
//
//   kInvalidArgument     a bad argument or setting, refused locally
//   kFailedPrecondition  misuse, which includes calls that differ between ranks
//   kAborted             a peer died, left or aborted
//   kDeadlineExceeded    a timeout
//   kUnknown             the GPU runtime failed
//   kInternal            a bug in SCCL
//   kUnavailable         the operating system refused something
#pragma once

#include <cerrno>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

#define SCCL_RETURN_IF_ERROR(expression)                                           \
  do {                                                                             \
    if (absl::Status sccl_status = (expression); !sccl_status.ok()) [[unlikely]] { \
      return sccl_status;                                                          \
    }                                                                              \
  } while (false)

// NOLINTBEGIN(bugprone-macro-parentheses): `target` may be a declaration.
#define SCCL_ASSIGN_OR_RETURN(target, expression) \
  SCCL_ASSIGN_OR_RETURN_VIA(SCCL_CONCAT(sccl_result_, __LINE__), target, expression)
#define SCCL_ASSIGN_OR_RETURN_VIA(result, target, expression) \
  auto result = (expression);                                 \
  if (!result.ok()) [[unlikely]] {                            \
    return std::move(result).status();                        \
  }                                                           \
  target = *std::move(result)
// NOLINTEND(bugprone-macro-parentheses)
#define SCCL_CONCAT(a, b) SCCL_CONCAT_EXPANDED(a, b)
#define SCCL_CONCAT_EXPANDED(a, b) a##b

namespace sccl {

// "`what`: <the text of `error`>".
inline absl::Status SystemError(std::string_view what, int error = errno) {
  return absl::UnavailableError(absl::ErrnoToStatus(error, what).message());
}

}  // namespace sccl
