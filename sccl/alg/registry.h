#pragma once

#include <span>
#include <string_view>

#include "sccl/alg/algorithm.h"

namespace sccl {

// The built-in ones, then those registered.
std::span<const Algorithm* const> Algorithms();
std::span<const std::string_view> AlgorithmNames();

// Ignores letter case. Null if there is no such algorithm.
const Algorithm* FindAlgorithm(std::string_view name);

// Adds an algorithm for good. Every rank must do so before it makes a communicator, as with
//
//   const bool kRegistered = sccl::RegisterAlgorithm(kMine);
//
// in a library with `alwayslink`. Returns false, with a warning, if the name is taken or the
// algorithm has no reduce-scatter. Not thread-safe.
bool RegisterAlgorithm(const Algorithm& algorithm);

}  // namespace sccl
