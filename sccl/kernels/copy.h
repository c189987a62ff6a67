#pragma once

#include <cstddef>
#include <cstring>

#include "sccl/kernels/hints.h"

namespace sccl {

// Copies between ranges that do not overlap, with the loop that suits this processor. The C
// library's memcpy can be twice as slow into and out of memory that another core shares.
class Copier {
 public:
  using Loop = void (*)(std::byte* to, const std::byte* from, size_t bytes, const Hints& hints);

  Copier();

  void operator()(std::byte* to, const std::byte* from, size_t bytes,
                  const Hints& hints = {}) const {
    if (bytes > 32) return loop_(to, from, bytes, hints);
    if (bytes >= 16) return CopyEnds<16>(to, from, bytes);
    if (bytes >= 8) return CopyEnds<8>(to, from, bytes);
    if (bytes >= 4) return CopyEnds<4>(to, from, bytes);
    for (size_t i = 0; i < bytes; ++i) to[i] = from[i];
  }

 private:
  template <size_t kPart>
  static void CopyEnds(std::byte* to, const std::byte* from, size_t bytes) {
    std::memcpy(to, from, kPart);
    if (bytes > kPart) std::memcpy(to + bytes - kPart, from + bytes - kPart, kPart);
  }

  Loop loop_;
};

}  // namespace sccl
