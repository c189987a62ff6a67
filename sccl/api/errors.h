// Turns statuses into the C API's results, and keeps their text.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"
#include "sccl/api/sccl.h"

namespace sccl::api {

scclResult_t ResultOf(const absl::Status& status);

// Logs "`where`: <the error>", unless that repeats `handle`'s last error, and keeps it for
// scclGetLastError. `handle` may be null.
scclResult_t ReportError(std::string_view where, scclComm_t handle, const absl::Status& status);

inline scclResult_t Report(std::string_view where, scclComm_t handle, const absl::Status& status) {
  return status.ok() ? scclSuccess : ReportError(where, handle, status);
}

absl::Status NullArgument(std::string_view name);

// "`name` is `value`; expected `expected`".
absl::Status BadArgument(std::string_view name, const absl::AlphaNum& value,
                         std::string_view expected);

}  // namespace sccl::api
