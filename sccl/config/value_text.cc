#include "sccl/config/value_text.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

namespace sccl::config_internal {

std::optional<uint64_t> ParseWhole(std::string_view text, uint64_t min, uint64_t max) {
  uint64_t value;
  if (!std::ranges::all_of(text, absl::ascii_isdigit) || !absl::SimpleAtoi(text, &value) ||
      value < min || value > max) {
    return std::nullopt;
  }
  return value;
}

std::optional<absl::Duration> ParseSeconds(std::string_view text, absl::Duration min,
                                           absl::Duration max) {
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(text, absl::MaxSplits('.', 1));
  const std::string_view decimals = absl::StrContains(text, '.') ? parts.second : "0";
  const std::optional<uint64_t> whole = ParseWhole(parts.first, 0, absl::ToInt64Seconds(max));
  const std::optional<uint64_t> fraction = ParseWhole(decimals, 0, 99);
  if (!whole || !fraction || decimals.size() > 2) return std::nullopt;

  const absl::Duration duration =
      absl::Seconds(*whole) + absl::Milliseconds(*fraction * (decimals.size() == 1 ? 100 : 10));
  if (duration < min || duration > max) return std::nullopt;
  return duration == absl::ZeroDuration() ? absl::InfiniteDuration() : duration;
}

std::string SecondsText(absl::Duration duration) {
  if (duration == absl::InfiniteDuration()) return "0";
  // Twelve digits hold ten before the point and two after it.
  return absl::StrFormat("%.12g", absl::ToDoubleSeconds(duration));
}

std::optional<double> ParseDecimal(std::string_view text, double min, double max) {
  for (const std::string_view digits : absl::StrSplit(text, absl::MaxSplits('.', 1))) {
    if (digits.empty() || !std::ranges::all_of(digits, absl::ascii_isdigit)) return std::nullopt;
  }
  double value;
  if (!absl::SimpleAtod(text, &value) || value < min || value > max) return std::nullopt;
  return std::round(value * 1e6) / 1e6;
}

std::string DecimalText(double value) {
  std::string text = absl::StrFormat("%.6f", value);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.ends_with('.')) text.pop_back();
  return text;
}

std::optional<size_t> ParseWord(std::string_view text, std::span<const std::string_view> words) {
  for (size_t i = 0; i < words.size(); ++i) {
    if (absl::EqualsIgnoreCase(text, words[i])) return i;
  }
  return std::nullopt;
}

std::string OneOf(std::span<const std::string_view> words) {
  return absl::StrCat(absl::StrJoin(words.first(words.size() - 1), ", "), " or ", words.back());
}

std::optional<bool> ParseSwitch(std::string_view text) {
  static constexpr std::string_view kOffThenOn[] = {"0", "1", "false", "true", "off", "on"};
  const std::optional<size_t> index = ParseWord(text, kOffThenOn);
  if (!index) return std::nullopt;
  return *index % 2 == 1;
}

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter != b[j - 1])});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

std::string Quoted(std::string_view text) {
  constexpr size_t kMaxBytes = 80;
  return absl::StrCat("\"", absl::CHexEscape(text.substr(0, kMaxBytes)),
                      text.size() > kMaxBytes ? "..." : "", "\"");
}

}  // namespace sccl::config_internal
