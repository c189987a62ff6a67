// Ways to copy memory. Which is fastest depends on the size, so the copy bound tries them all.
#pragma once

#include <cstddef>
#include <vector>

namespace sccl::bench {

using CopyFunction = void (*)(std::byte* to, const std::byte* from, size_t bytes);

// Those that this CPU can run.
std::vector<CopyFunction> CopyFunctions();

}  // namespace sccl::bench
