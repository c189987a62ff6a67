#pragma once

#include <span>
#include <string_view>

#include "sccl/alg/algorithm.h"

namespace sccl {

std::span<const Algorithm* const> Algorithms();
std::span<const std::string_view> AlgorithmNames();

// Ignores letter case. Null if there is no such algorithm.
const Algorithm* FindAlgorithm(std::string_view name);

}  // namespace sccl
