#pragma once

#include <array>
#include <optional>

#include "sccl/alg/cost.h"
#include "sccl/alg/recipe.h"

namespace sccl {

// By level. Null leaves one to the search.
using Wanted = std::array<const Algorithm*, kLevels>;

struct PricedRecipe {
  Recipe recipe;
  double seconds = 0;
};

// The cheapest algorithm and form that it finds for each tier. Those `wanted` must serve the
// operation. Empty if the `strict` tree cannot be kept.
std::optional<PricedRecipe> Search(const Hierarchy& hierarchy, const Wanted& wanted,
                                   const Workload& workload, bool strict);

}  // namespace sccl
