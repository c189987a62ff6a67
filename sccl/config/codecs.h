// How each kind of setting is read from text and written back.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "sccl/config/settings.h"
#include "sccl/config/value_text.h"
#include "sccl/debug/log_options.h"

namespace sccl::config_internal {

// What a parsed row is stored in: Settings, and the values that are no field of it.
struct Parsed {
  std::span<const std::string_view> algorithm_names;  // Given, not parsed.
  Settings settings;
  // The two variables behind Settings::network_within_hosts, where they are set.
  std::optional<bool> intra_pcie;
  std::optional<bool> intra_roce;
  LogLevel log_level = kDefaultLogLevel;
  LogMask log_mask = kDefaultLogMask;
  std::string log_file;
  std::string refusal;  // Set by a failed `parse` that can say more than Codec::expected.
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

template <typename T, typename Field>
bool Store(const std::optional<T>& value, Field& field) {
  if (value) field = *value;
  return value.has_value();
}

template <typename T>
bool Store(const std::optional<T>& value, std::optional<T>& field) {
  if (value) field = value;
  return value.has_value();
}

// `words` are in the order of the enumerators.
template <typename Enum>
Codec Choice(Enum Settings::* field, std::vector<std::string_view> words) {
  return {OneOf(words),
          [=](std::string_view text, Parsed& to) {
            const std::optional<size_t> index = ParseWord(text, words);
            if (index) to.settings.*field = static_cast<Enum>(*index);
            return index.has_value();
          },
          [=](const Parsed& from) {
            return std::string(words[static_cast<size_t>(from.settings.*field)]);
          }};
}

// Adds "auto", which keeps the default and stands for the empty text of `codec`.
Codec OrAuto(Codec codec);

Codec Seconds(absl::Duration Settings::* field, absl::Duration min, absl::Duration max);
Codec SecondsOrNever(absl::Duration Settings::* field);
Codec Mebibytes(size_t Settings::* field, uint64_t max);
Codec Count(int Settings::* field, int max);  // "auto" is 0.
Codec Switch(bool Settings::* field);
Codec Label(std::string Settings::* field);
Codec Path(std::string Settings::* field);
Codec Algorithms();
Codec SplitRatio();
Codec ExpansionMode();

Codec Level();
Codec Subsystems();
Codec PathPattern();

// In network_codecs.cc.
Codec TransportList();
// One of two switches, of which the one that is on says `network` for network_within_hosts.
Codec LinkWithinHosts(std::optional<bool> Parsed::* field, bool network);
Codec RetryLevels();
Codec RetryParameters();
Codec DiagnosticSwitches();
Codec CallComparisons();
Codec RecordPlace();
Codec InterfaceNames(InterfaceFilter Settings::* field);
Codec InterfaceAddress();
Codec SocketFamily();
Codec Ports();
Codec LinkSpeed();
Codec MeetingPlace();

}  // namespace sccl::config_internal
