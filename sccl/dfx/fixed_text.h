// Text in a field of fixed size, which ends at its first zero byte or fills the field.
#pragma once

#include <cstring>
#include <span>
#include <string_view>

namespace sccl {

inline std::string_view TextIn(std::span<const char> field) {
  return {field.data(), strnlen(field.data(), field.size())};
}

// Cuts longer text.
inline void SetText(std::span<char> field, std::string_view text) {
  std::memset(field.data(), 0, field.size());
  text.copy(field.data(), field.size());
}

}  // namespace sccl
