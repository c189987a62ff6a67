// What `sccl topo` finds out, in the form that --json prints. docs/cli.md lists the keys.
#pragma once

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "nlohmann/json.hpp"

namespace sccl::cli {

using Report = nlohmann::ordered_json;

absl::StatusOr<Report> ReportMachine();

// Every rank of a launched job must call this, since they compare notes over a communicator. All
// but rank 0 get nothing.
absl::StatusOr<std::optional<Report>> ReportJob();

// For people: aligned tables, with control characters escaped.
std::string ReportText(const Report& machine, const Report& job);

// Names come from the system and the user, and need not be UTF-8.
inline std::string JsonText(const Report& report, int indent = -1) {
  return report.dump(indent, ' ', false, Report::error_handler_t::replace);
}

// Null stands for what is unknown or absent.
template <class T>
Report NullIfEmpty(const T& value) {
  return value == T() ? Report() : Report(value);
}

}  // namespace sccl::cli
