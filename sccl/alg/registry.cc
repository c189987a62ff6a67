#include "sccl/alg/registry.h"

#include <vector>

#include "absl/base/no_destructor.h"
#include "absl/strings/match.h"
#include "sccl/alg/algorithms/built_in.h"
#include "sccl/debug/log.h"

namespace sccl {
namespace {

struct Registry {
  // Of two algorithms that cost the same, the earlier is chosen.
  Registry() {
    for (const Algorithm* algorithm :
         {&kOneShot, &kTwoShot, &kRing, &kFullMesh, &kHalvingDoubling, &kNhr, &kPairwise, &kTree,
          &kNhrV1, &kBruck, &kPipeline, &kAhc, &kAhcBroke}) {
      Add(*algorithm);
    }
  }

  void Add(const Algorithm& algorithm) {
    algorithms.push_back(&algorithm);
    names.push_back(algorithm.name);
  }

  std::vector<const Algorithm*> algorithms;
  std::vector<std::string_view> names;
};

Registry& TheRegistry() {
  static absl::NoDestructor<Registry> registry;
  return *registry;
}

}  // namespace

std::span<const Algorithm* const> Algorithms() { return TheRegistry().algorithms; }

std::span<const std::string_view> AlgorithmNames() { return TheRegistry().names; }

const Algorithm* FindAlgorithm(std::string_view name) {
  for (const Algorithm* algorithm : Algorithms()) {
    if (absl::EqualsIgnoreCase(algorithm->name, name)) return algorithm;
  }
  return nullptr;
}

bool RegisterAlgorithm(const Algorithm& algorithm) {
  if (FindAlgorithm(algorithm.name) != nullptr || algorithm.reduce_scatter == nullptr) {
    SCCL_WARN(
        "the algorithm %s is not registered, as %s", algorithm.name,
        algorithm.reduce_scatter == nullptr ? "it has no reduce-scatter" : "its name is taken");
    return false;
  }
  TheRegistry().Add(algorithm);
  return true;
}

}  // namespace sccl
