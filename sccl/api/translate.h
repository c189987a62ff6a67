// From the C API's arguments to the call descriptor.
#pragma once

#include "absl/status/status.h"
#include "sccl/api/handle.h"
#include "sccl/api/sccl.h"
#include "sccl/core/call.h"

namespace sccl::api {

absl::Status CheckType(std::string_view name, scclDataType_t type);

// Checks the numbers and copies the arrays. The caller must be using `handle`, and `call` may point
// into it until the next translation.
absl::Status Translate(const scclCall_t* from, scclComm& handle, Call& call);

// As Translate, for the arguments that NCCL's functions have. False, with no verdict, unless they
// name a type and one of NCCL's own operators. An operation that lacks `op` or `root` passes 0.
inline bool TranslatePlain(Operation operation, const void* input, void* output, size_t count,
                           scclDataType_t type, scclRedOp_t op, int root, Call& call) {
  call.signature = {.count = count,
                    .operation = operation,
                    .type = static_cast<DataType>(type),
                    .output_type = static_cast<DataType>(type),
                    .op = static_cast<ReduceOp>(op),
                    .root = root};
  call.input = static_cast<const std::byte*>(input);
  call.output = static_cast<std::byte*>(output);
  return IsDataType(type) && op >= scclSum && op <= scclAvg;
}

}  // namespace sccl::api
