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

// Digits with optional decimals, such as "0.7". It is rounded to six, which DecimalText gives back.
std::optional<double> ParseDecimal(std::string_view text, double min, double max);
std::string DecimalText(double value);

// The position of `text` among `words`, whatever its letter case.
std::optional<size_t> ParseWord(std::string_view text, std::span<const std::string_view> words);

// "a, b or c".
std::string OneOf(std::span<const std::string_view> words);

inline constexpr std::string_view kSwitchWords = "on, off, true, false, 1 or 0";
std::optional<bool> ParseSwitch(std::string_view text);
inline std::string SwitchText(bool on) { return on ? "on" : "off"; }

// Levenshtein's distance.
size_t EditDistance(std::string_view a, std::string_view b);

// `text` in quotes for a message: escaped, and cut if long.
std::string Quoted(std::string_view text);

}  // namespace sccl::config_internal
