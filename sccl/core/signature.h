// What all ranks must agree on in a call. It rides with every message.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>

#include "sccl/core/operation.h"
#include "sccl/core/types.h"

namespace sccl {

// The peer of a receive that takes any sender.
inline constexpr int kAnySource = -1;

// Fields that an operation lacks keep their defaults, so that equal calls have equal bytes.
struct Signature {
  // In an uneven operation's message, the count of that pair of ranks; otherwise 0 there.
  uint64_t count = 0;
  Operation operation = Operation::kBarrier;
  DataType type = DataType::kUint8;
  DataType output_type = DataType::kUint8;
  ReduceOp op = ReduceOp::kSum;
  int32_t root = 0;  // The peer, in a send or receive.
  // A send's or receive's tag. In a collective, a digest of its operation tag, its algorithm
  // request and the per-rank counts that all ranks share; 0 if it has none of these.
  uint32_t tag = 0;
  // The low bits of the call's number: per communicator for collectives, per peer for sends.
  uint32_t sequence = 0;

  // The size of `count` elements of `type`.
  constexpr size_t bytes() const { return count * SizeOf(type); }

  // Whole words compare fastest. They must also be written whole: a load that spans several recent
  // stores waits for them all to reach the cache.
  using Words = std::array<uint64_t, 3>;
  constexpr Words words() const { return std::bit_cast<Words>(*this); }

  constexpr bool operator==(const Signature& other) const {
    const Words a = words();
    const Words b = other.words();
    return ((a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2])) == 0;
  }

  // Such as "Reduce(count=4, type=float32, op=sum, root=1)", with `extras` before the bracket.
  std::string Describe(std::string_view extras = "") const;
};

static_assert(sizeof(Signature) == 24 && std::has_unique_object_representations_v<Signature>);

}  // namespace sccl
