// The grammars of settings' values. Each Parse function takes text with no surrounding spaces and
// returns nullopt if it is malformed or out of range.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/time/time.h"

namespace sccl::config_internal {

// Decimal digits only.
std::optional<uint64_t> ParseWhole(std::string_view text, uint64_t min, uint64_t max);

// Digits with at most two decimals, such as "0.25". Zero, if in range, means never: infinity.
std::optional<absl::Duration> ParseSeconds(std::string_view text, absl::Duration min,
                                           absl::Duration max);
std::string SecondsText(absl::Duration duration);

// The position of `text` among `words`, whatever its letter case.
std::optional<size_t> ParseWord(std::string_view text, std::span<const std::string_view> words);

std::optional<bool> ParseSwitch(std::string_view text);

// `text` in quotes for a message: escaped, and cut if long.
std::string Quoted(std::string_view text);

}  // namespace sccl::config_internal
