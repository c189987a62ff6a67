// The commands of `sccl`. Each takes the arguments after its name and returns the exit status, or
// an error for main to print.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace sccl::cli {

absl::StatusOr<int> RunCommand(const std::vector<std::string>& arguments);
absl::StatusOr<int> PerfCommand(const std::vector<std::string>& arguments);
absl::StatusOr<int> TopoCommand(const std::vector<std::string>& arguments);
absl::StatusOr<int> ExplainCommand(const std::vector<std::string>& arguments);
absl::StatusOr<int> ConfigCommand(const std::vector<std::string>& arguments);
absl::StatusOr<int> DoctorCommand(const std::vector<std::string>& arguments);
absl::StatusOr<int> TraceCommand(const std::vector<std::string>& arguments);
absl::StatusOr<int> CompareCommand(const std::vector<std::string>& arguments);
absl::StatusOr<int> ReplayCommand(const std::vector<std::string>& arguments);

}  // namespace sccl::cli
