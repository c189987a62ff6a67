#pragma once

#include <cstddef>

namespace sccl {

// How a long copy or reduction should use the caches. No hint changes a result.
struct Hints {
  // Writes the destination straight to memory.
  bool bypass_cache = false;
  // A source that another core has just written, and that this one will write next. Its lines are
  // fetched ahead, with ownership.
  const std::byte* take_over = nullptr;
  // With `take_over`: as many bytes as the destination has, which the next kernel will read.
  const std::byte* read_next = nullptr;
};

}  // namespace sccl
