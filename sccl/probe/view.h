// A buffer as the probe sees it: runs of elements, read as if they lay end to end.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "sccl/core/call.h"

namespace sccl::probe {

using Bytes = std::vector<std::byte>;
using SharedBytes = std::shared_ptr<const Bytes>;

enum Side : uint8_t { kInput, kOutput };
inline constexpr Side kSides[] = {kInput, kOutput};

bool HasSide(const Call& call, int rank, Side side);

// The block of `side` that goes to `peer`, or that comes from it.
inline Block BlockOf(const Call& call, int rank, Side side, int peer) {
  return side == kInput ? call.InputBlock(rank, peer) : call.OutputBlock(rank, peer);
}

class View {
 public:
  // Empty if this rank lacks the buffer.
  static View Of(const Call& call, Position position, Side side);

  explicit View(DataType type) : type_(type) {}
  View(DataType type, std::span<const std::byte> bytes) : type_(type), runs_{bytes} {}

  // Adds `block` of the elements at `base`.
  void Append(const std::byte* base, Block block);

  DataType type() const { return type_; }
  std::span<const std::span<const std::byte>> runs() const { return runs_; }
  uint64_t count() const;

  Bytes Copy() const;
  // The reverse, for a view of an output.
  void Overwrite(std::span<const std::byte> packed) const;

 private:
  DataType type_;
  absl::InlinedVector<std::span<const std::byte>, 1> runs_;
};

}  // namespace sccl::probe
