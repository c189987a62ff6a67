#include "sccl/config/settings.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/base/call_once.h"
#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"
#include "sccl/config/table.h"
#include "sccl/config/unknown_names.h"
#include "sccl/config/value_text.h"
#include "sccl/core/status.h"
#include "sccl/debug/log.h"
#include "sccl/debug/variables.h"

namespace sccl {
namespace {

using config_internal::Parsed;
using config_internal::Quoted;
using config_internal::Row;
using config_internal::Scope;
using config_internal::Table;

// Trimmed values by setting name.
using Overrides = absl::flat_hash_map<std::string, std::string_view>;

absl::StatusOr<Overrides> SplitOverrides(std::span<const std::string> items) {
  Overrides overrides;
  for (const std::string_view item : items) {
    const size_t equals = item.find('=');
    if (equals == item.npos) {
      return absl::InvalidArgumentError(
          absl::StrFormat("setting %s: expected NAME=value", Quoted(item)));
    }
    const std::string name =
        absl::AsciiStrToUpper(absl::StripAsciiWhitespace(item.substr(0, equals)));
    const auto row = std::ranges::find(Table(), name, &Row::name);
    if (row == Table().end()) {
      const std::string_view nearest = config_internal::NearestKnownName(name);
      return absl::InvalidArgumentError(
          nearest == name ? absl::StrFormat("%s is read from the environment only", name)
                          : absl::StrFormat("unknown setting %s; the nearest known name is %s",
                                            Quoted(name), nearest));
    }
    if (row->scope == Scope::kLogger) {
      return absl::InvalidArgumentError(absl::StrFormat(
          "%s applies to the whole process, and is read from the environment only", name));
    }
    overrides[name] = absl::StripAsciiWhitespace(item.substr(equals + 1));
  }
  return overrides;
}

struct Choice {
  Origin origin = Origin::kDefault;
  std::string text;
};

Choice Choose(const Row& row, const Overrides& overrides) {
  if (const auto item = overrides.find(row.name);
      item != overrides.end() && !item->second.empty()) {
    return {Origin::kApi, std::string(item->second)};
  }
  if (const std::optional<std::string> text = ReadVariable(row.name)) {
    if (!text->empty() || row.codec.empty_is_a_value) return {Origin::kEnvironment, *text};
  }
  return {};
}

absl::Status ChooseLinksWithinHosts(Parsed& parsed) {
  const bool direct = parsed.intra_pcie.value_or(!parsed.intra_roce.value_or(false));
  const bool network = parsed.intra_roce.value_or(!direct);
  if (direct && network) {
    return absl::InvalidArgumentError(
        "SCCL_INTRA_PCIE_ENABLE and SCCL_INTRA_ROCE_ENABLE are both on; expected one of them");
  }
  if (!direct && !network) {
    static absl::once_flag warned;
    absl::call_once(warned, [] {
      SCCL_WARN(
          "SCCL_INTRA_PCIE_ENABLE and SCCL_INTRA_ROCE_ENABLE are both off; using direct links");
    });
  }
  if (network && !parsed.settings.transports.tcp && !parsed.settings.transports.fabric) {
    return absl::InvalidArgumentError(
        "SCCL_INTRA_PCIE_ENABLE or SCCL_INTRA_ROCE_ENABLE asks for the network within hosts, but "
        "SCCL_TRANSPORTS has neither tcp nor fabric");
  }
  parsed.settings.network_within_hosts = network;
  return absl::OkStatus();
}

}  // namespace

std::string_view OriginName(Origin origin) {
  switch (origin) {
    case Origin::kApi:
      return "api";
    case Origin::kEnvironment:
      return "environment";
    case Origin::kDefault:
      break;
  }
  return "default";
}

absl::StatusOr<Settings> LoadSettings(std::span<const std::string_view> algorithm_names,
                                      std::span<const std::string> api_overrides) {
  static absl::once_flag warned;
  absl::call_once(warned, config_internal::WarnAboutUnknownVariables);

  const absl::StatusOr<Overrides> overrides = SplitOverrides(api_overrides);
  if (!overrides.ok()) return overrides.status();

  Parsed parsed;
  parsed.algorithm_names = algorithm_names;
  std::vector<SettingValue>& values = parsed.settings.values;
  for (const Row& row : Table()) {
    auto [origin, text] = Choose(row, *overrides);
    if (origin != Origin::kDefault && !row.codec.parse(text, parsed)) {
      if (row.scope != Scope::kLogger) {
        return absl::InvalidArgumentError(absl::StrFormat(
            "%s=%s (from the %s): %s", row.name, Quoted(text), OriginName(origin),
            parsed.refusal.empty() ? "expected " + row.codec.expected : parsed.refusal));
      }
      origin = Origin::kDefault;
    }
    values.push_back({row.name, "", origin, row.scope == Scope::kCommunicator});
  }
  SCCL_RETURN_IF_ERROR(ChooseLinksWithinHosts(parsed));
  for (size_t i = 0; i < values.size(); ++i) values[i].value = Table()[i].codec.text(parsed);
  return std::move(parsed.settings);
}

int SettingCount() { return static_cast<int>(Table().size()); }

absl::Status CheckSettingsAgree(std::span<const std::vector<SettingValue>> ranks) {
  for (size_t rank = 1; rank < ranks.size(); ++rank) {
    for (const SettingValue& first : ranks[0]) {
      if (!first.must_agree) continue;
      const auto other = std::ranges::find(ranks[rank], first.name, &SettingValue::name);
      const bool present = other != ranks[rank].end();
      if (present && other->value == first.value) continue;
      return absl::InvalidArgumentError(absl::StrFormat(
          "%s must be the same on all ranks, but rank 0 has %s and rank %d has %s", first.name,
          Quoted(first.value), rank, present ? Quoted(other->value) : "no such setting"));
    }
  }
  return absl::OkStatus();
}

}  // namespace sccl
