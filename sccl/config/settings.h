// A communicator's settings. docs/settings.md describes each one.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"

namespace sccl {

enum class Determinism { kFalse, kTrue, kStrict };
enum class ProtocolChoice { kAuto, kStaged, kSingleCopy };

enum class Origin { kDefault, kEnvironment, kApi };

// "default", "environment" or "api".
std::string_view OriginName(Origin origin);

struct SettingValue {
  std::string name;
  std::string value;  // Canonical: spellings with one meaning have one text.
  Origin origin = Origin::kDefault;
  bool must_agree = false;  // Whether all ranks of a communicator need the same value.
};

// The initialisers are the documented defaults. A duration set to 0, "never", is infinite here.
struct Settings {
  absl::Duration exec_timeout = absl::Seconds(1836);
  absl::Duration connect_timeout = absl::Seconds(120);
  absl::Duration stall_report = absl::Seconds(15);
  size_t buffer_bytes = size_t{16} << 20;
  Determinism determinism = Determinism::kTrue;
  std::string algorithm;  // "one-shot", "two-shot", or empty for the automatic choice.
  ProtocolChoice protocol = ProtocolChoice::kAuto;
  bool entry_log = false;
  bool plan_cache = true;

  // Every setting, the logger's included, in the order of the docs. Filled by LoadSettings.
  std::vector<SettingValue> values;
};

// Takes each setting from the last "NAME=value" item in `api_overrides` that names it, else from
// the environment, else from its default. An empty value counts as unset.
//
// Returns InvalidArgument for a bad value, or for an override that is malformed, unknown or one of
// the logger's variables. Warns once per process about each unknown SCCL_* variable.
absl::StatusOr<Settings> LoadSettings(std::span<const std::string> api_overrides = {});

// The length of Settings::values.
int SettingCount();

// `text` as SCCL_ALGO takes it, in the form of Settings::algorithm. An error calls it `name`.
absl::StatusOr<std::string> ParseAlgorithm(std::string_view name, std::string_view text);

// Compares the ranks' Settings::values, given in rank order. Returns InvalidArgument, naming the
// setting, two ranks and their values, if they differ in one that must agree.
absl::Status CheckSettingsAgree(std::span<const std::vector<SettingValue>> ranks);

}  // namespace sccl
