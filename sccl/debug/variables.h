// Where the logger and the settings read their SCCL_* variables.
#pragma once

#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "absl/strings/ascii.h"

namespace sccl {

// Gives the value of a variable that is unset or empty. A library that stands in for another sets
// this before main, to derive SCCL's variables from the other's. It must not log.
using VariableFallback = std::optional<std::string> (*)(std::string_view name);
inline constinit VariableFallback variable_fallback = nullptr;

// The variable's value, without surrounding spaces.
inline std::optional<std::string> ReadVariable(const char* name) {
  std::optional<std::string> value;
  if (const char* const text = std::getenv(name)) value = absl::StripAsciiWhitespace(text);
  if (variable_fallback == nullptr || (value && !value->empty())) return value;
  const std::optional<std::string> derived = variable_fallback(name);
  return derived ? derived : value;
}

}  // namespace sccl
