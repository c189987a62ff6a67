#include "sccl/alg/registry.h"

#include <array>

#include "absl/strings/match.h"

namespace sccl {

std::span<const Algorithm* const> Algorithms() {
  static constexpr std::array kAll = {&kOneShot, &kTwoShot};
  return kAll;
}

std::span<const std::string_view> AlgorithmNames() {
  static const std::array kNames = {kOneShot.name, kTwoShot.name};
  return kNames;
}

const Algorithm* FindAlgorithm(std::string_view name) {
  for (const Algorithm* algorithm : Algorithms()) {
    if (absl::EqualsIgnoreCase(algorithm->name, name)) return algorithm;
  }
  return nullptr;
}

}  // namespace sccl
