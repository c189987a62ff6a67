// The drop-in's part in the calling thread's group.
#pragma once

#include <string_view>

#include "absl/status/status.h"
#include "sccl/api/sccl.h"
#include "sccl/compat/average.h"

namespace sccl::compat {

// Logs "`function`: <the error>" as the last error, and dooms the open group, as SCCL's own
// refusals do.
scclResult_t Refuse(std::string_view function, const absl::Status& status);

// The same, for what SCCL cannot do.
scclResult_t RefuseAsUnsupported(std::string_view function, std::string_view what);

// Finishes `average` once its sum has been queued: now, or at the end of the open group.
scclResult_t AfterSum(const PendingAverage& average);

}  // namespace sccl::compat
