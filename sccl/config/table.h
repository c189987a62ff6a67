// The one table of settings. Parsing, checks, the comparison across ranks and docs/settings.md all
// come from it, so a new setting is a field in Settings and a row in table.cc.
#pragma once

#include <span>
#include <string_view>

#include "sccl/config/codecs.h"

namespace sccl::config_internal {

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
