#include "absl/strings/str_format.h"
#include "cli/commands.h"
#include "cli/flags.h"
#include "nlohmann/json.hpp"
#include "sccl/api/sccl.h"
#include "sccl/core/status.h"

namespace sccl::cli {

absl::StatusOr<int> ConfigCommand(const std::vector<std::string>& arguments) {
  bool json = false;
  const Flag flags[] = {{"json", 0, "", "Print JSON instead of a table", Present(&json)}};
  SCCL_ASSIGN_OR_RETURN(const ParsedArguments parsed,
                        ParseFlags(flags, arguments, Operands::kAnywhere));
  if (parsed.help) {
    absl::PrintF(
        "Usage: sccl config [--json]\n\n"
        "Shows each setting as a new communicator would use it, and its origin.\n\n%s",
        FlagHelp(flags));
    return 0;
  }
  if (!parsed.operands.empty()) return BadValue("argument", parsed.operands[0], "only flags");

  const auto failure = [] { return absl::InvalidArgumentError(scclGetLastError(nullptr)); };
  int count = 0;
  if (scclGetSettingCount(&count) != scclSuccess) return failure();
  static constexpr char kRow[] = "%-40s %-12s %s\n";
  std::string table = absl::StrFormat(kRow, "SETTING", "ORIGIN", "VALUE");
  auto settings = nlohmann::ordered_json::object();
  for (int index = 0; index < count; ++index) {
    scclSetting_t setting;
    if (scclGetSetting(nullptr, index, &setting) != scclSuccess) return failure();
    absl::StrAppendFormat(&table, kRow, setting.name, setting.origin, setting.value);
    settings[setting.name] = {{"value", setting.value}, {"origin", setting.origin}};
  }
  // Values come from the environment, and need not be UTF-8.
  const auto replace = nlohmann::json::error_handler_t::replace;
  absl::PrintF("%s", json ? settings.dump(2, ' ', false, replace) + "\n" : table);
  return 0;
}

}  // namespace sccl::cli
