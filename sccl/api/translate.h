// From the C API's arguments to the call descriptor.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>

#include "absl/status/status.h"
#include "sccl/api/handle.h"
#include "sccl/api/sccl.h"
#include "sccl/core/call.h"

namespace sccl::api {

absl::Status CheckType(std::string_view name, scclDataType_t type);

// Checks the numbers and copies the arrays. The caller must be using `handle`, and `call` may point
// into it until the next translation.
absl::Status Translate(const scclCall_t* from, scclComm& handle, Call& call);

// What a descriptor that has been translated asks for.
inline Expansion EngineOf(const scclCall_t& from) {
  using enum Expansion;
  constexpr Expansion kByNumber[] = {kAuto, kHost, kKernel, kProxy, kCopy};
  return kByNumber[from.engine];
}

// As Translate, for the arguments that NCCL's functions have. False, with no verdict, unless they
// name a type and one of NCCL's own operators. An operation that lacks `op` or `root` passes 0.
inline bool TranslatePlain(Operation operation, const void* input, void* output, size_t count,
                           scclDataType_t type, scclRedOp_t op, int root, Call& call) {
  static_assert(std::endian::native == std::endian::little && offsetof(Signature, operation) == 8 &&
                offsetof(Signature, op) == 11 && offsetof(Signature, root) == 12);
  const auto byte = [](auto value) { return uint64_t{static_cast<uint8_t>(value)}; };
  call.signature = std::bit_cast<Signature>(
      Signature::Words{count,
                       byte(operation) | byte(type) << 8 | byte(type) << 16 | byte(op) << 24 |
                           uint64_t{static_cast<uint32_t>(root)} << 32,
                       0});
  call.input = static_cast<const std::byte*>(input);
  call.output = static_cast<std::byte*>(output);
  return IsDataType(type) && op >= scclSum && op <= scclAvg;
}

}  // namespace sccl::api
