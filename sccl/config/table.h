// The one table of settings. Parsing, checks, the comparison across ranks and docs/settings.md all
// come from it, so a new setting is a field in Settings and a row in table.cc.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "sccl/config/settings.h"
#include "sccl/debug/log_options.h"

namespace sccl::config_internal {

// What a parsed row is stored in: Settings, and the values that only the logger acts on.
struct Parsed {
  Settings settings;
  LogLevel log_level = kDefaultLogLevel;
  LogMask log_mask = kDefaultLogMask;
  std::string log_file;
};

// Converts between a setting's text and its field.
struct Codec {
  std::string expected;  // Completes "expected ...".
  // Takes trimmed text. Returns false, and stores nothing, if it is not what was expected.
  std::function<bool(std::string_view, Parsed&)> parse;
  // The canonical text, which `parse` takes back. For a fresh Parsed it is the default.
  std::function<std::string(const Parsed&)> text;
  bool empty_is_a_value = false;  // Otherwise empty text counts as unset.
};

enum class Scope {
  kRank,          // Ranks of a communicator may differ.
  kCommunicator,  // They must agree.
  kLogger,        // Per process, from the environment only; the logger warns about bad values.
};

struct Row {
  const char* name;
  Scope scope;
  Codec codec;
  std::string_view meaning;  // Markdown.
};

std::span<const Row> Table();

// An SCCL_* variable that is read elsewhere and is no setting.
struct OtherVariable {
  std::string_view name;
  std::string_view meaning;  // Markdown.
};

std::span<const OtherVariable> OtherVariables();

}  // namespace sccl::config_internal
