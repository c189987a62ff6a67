#pragma once

#include <cstdlib>
#include <string_view>

#include "absl/strings/ascii.h"

namespace sccl {

// An environment variable without the spaces around it. Empty if unset.
inline std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : absl::StripAsciiWhitespace(value);
}

inline bool IsSet(const char* name) { return !Variable(name).empty(); }

}  // namespace sccl
