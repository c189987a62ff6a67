#include "sccl/debug/log_options.h"

#include <algorithm>
#include <array>
#include <climits>

#include "absl/status/status.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace sccl {
namespace {

constexpr std::array<std::string_view, 5> kLevelNames = {"NONE", "VERSION", "WARN", "INFO",
                                                         "ABORT"};

// Indexed by bit.
constexpr std::array<std::string_view, 9> kSubsystemNames = {
    "NET", "TOPO", "BOOTSTRAP", "TRANSPORT", "GRAPH", "CONNECT", "P2P", "COLLECTIVE", "ALLOC"};
static_assert(kLogAll == (1u << kSubsystemNames.size()) - 1);

}  // namespace

std::optional<LogLevel> ParseLogLevel(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  for (size_t level = 0; level < kLevelNames.size(); ++level) {
    if (absl::EqualsIgnoreCase(text, kLevelNames[level]) || text == absl::StrCat(level)) {
      return static_cast<LogLevel>(level);
    }
  }
  return std::nullopt;
}

std::string_view LogLevelName(LogLevel level) { return kLevelNames[static_cast<size_t>(level)]; }

ParsedLogMask ParseLogMask(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  const bool inverted = absl::ConsumePrefix(&text, "^");
  ParsedLogMask parsed;
  for (std::string_view item : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    item = absl::StripAsciiWhitespace(item);
    const std::string name = absl::AsciiStrToUpper(item);
    if (auto known = std::ranges::find(kSubsystemNames, name); known != kSubsystemNames.end()) {
      parsed.mask |= 1u << (known - kSubsystemNames.begin());
    } else if (name == "ALL") {
      parsed.mask = kLogAll;
    } else {
      parsed.unknown_names.emplace_back(item);
    }
  }
  if (inverted) parsed.mask ^= kLogAll;
  return parsed;
}

std::string LogMaskText(LogMask mask) {
  if (mask == kLogAll) return "ALL";
  if (mask == 0) return "^ALL";
  std::vector<std::string_view> names;
  for (size_t bit = 0; bit < kSubsystemNames.size(); ++bit) {
    if (mask >> bit & 1) names.push_back(kSubsystemNames[bit]);
  }
  return absl::StrJoin(names, ",");
}

std::string LogSubsystemNames() { return absl::StrJoin(kSubsystemNames, ", "); }

absl::StatusOr<std::string> ExpandLogPath(std::string_view pattern, std::string_view host,
                                          int pid) {
  std::string path =
      absl::StrReplaceAll(pattern, {{"%h", host}, {"%p", absl::StrCat(pid)}, {"%%", "%"}});
  if (path.size() >= PATH_MAX) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the path has %d bytes; expected at most %d", path.size(), PATH_MAX - 1));
  }
  return path;
}

}  // namespace sccl
