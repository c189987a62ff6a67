#include "sccl/config/codecs.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"

namespace sccl::config_internal {

Codec OrAuto(Codec codec) {
  return {"auto, or " + codec.expected,
          [parse = std::move(codec.parse)](std::string_view text, Parsed& to) {
            return absl::EqualsIgnoreCase(text, "auto") || parse(text, to);
          },
          [text_of = std::move(codec.text)](const Parsed& from) {
            const std::string text = text_of(from);
            return text.empty() ? "auto" : text;
          }};
}

Codec Seconds(absl::Duration Settings::* field, absl::Duration min, absl::Duration max) {
  return {absl::StrCat("seconds from ", SecondsText(min), " to ", SecondsText(max),
                       ", with at most two decimals"),
          [=](std::string_view text, Parsed& to) {
            return Store(ParseSeconds(text, min, max), to.settings.*field);
          },
          [=](const Parsed& from) { return SecondsText(from.settings.*field); }};
}

Codec SecondsOrNever(absl::Duration Settings::* field) {
  Codec codec = Seconds(field, absl::ZeroDuration(), absl::Seconds(2147483647));
  codec.expected += "; 0 is never";
  return codec;
}

Codec Mebibytes(size_t Settings::* field, uint64_t max) {
  return {absl::StrCat("whole MiB from 1 to ", max),
          [=](std::string_view text, Parsed& to) {
            const std::optional<uint64_t> mebibytes = ParseWhole(text, 1, max);
            if (mebibytes) to.settings.*field = *mebibytes << 20;
            return mebibytes.has_value();
          },
          [=](const Parsed& from) { return absl::StrCat(from.settings.*field >> 20); }};
}

Codec Switch(bool Settings::* field) {
  return {std::string(kSwitchWords),
          [=](std::string_view text, Parsed& to) {
            return Store(ParseSwitch(text), to.settings.*field);
          },
          [=](const Parsed& from) { return SwitchText(from.settings.*field); }};
}

Codec Count(int Settings::* field, int max) {
  return OrAuto({absl::StrCat("1 to ", max),
                 [=](std::string_view text, Parsed& to) {
                   return Store(ParseWhole(text, 1, max), to.settings.*field);
                 },
                 [=](const Parsed& from) {
                   return from.settings.*field == 0 ? "" : absl::StrCat(from.settings.*field);
                 }});
}

Codec ExpansionMode() {
  Codec codec =
      Choice(&Settings::expansion, {"auto", "HOST", "PROXY", "KERNEL", "KERNEL_ONLY", "COPY"});
  codec.parse = [parse = std::move(codec.parse)](std::string_view text, Parsed& to) {
    constexpr std::string_view kUncached = "AICPU_CacheDisable";
    constexpr std::pair<std::string_view, std::string_view> kHcclNames[] = {
        {"HOST_TS", "HOST"}, {"AI_CPU", "PROXY"}, {"AICPU_TS", "PROXY"}, {kUncached, "PROXY"},
        {"AIV", "KERNEL"},   {"CCU_MS", "COPY"},  {"CCU_SCHED", "COPY"}};
    if (absl::EqualsIgnoreCase(text, kUncached)) to.settings.plan_cache = false;
    for (const auto& [theirs, ours] : kHcclNames) {
      if (absl::EqualsIgnoreCase(text, theirs)) return parse(ours, to);
    }
    return parse(text, to);
  };
  return codec;
}

Codec Label(std::string Settings::* field) {
  Codec codec = Path(field);
  codec.expected = absl::StrCat("at most ", kMaxIdBytes, " printable ASCII characters");
  codec.parse = [store = std::move(codec.parse)](std::string_view text, Parsed& to) {
    return text.size() <= kMaxIdBytes && std::ranges::all_of(text, absl::ascii_isprint) &&
           store(text, to);
  };
  return codec;
}

Codec Path(std::string Settings::* field) {
  return {"a path",
          [=](std::string_view text, Parsed& to) {
            if (absl::StrContains(text, '\0')) return false;
            to.settings.*field = text;
            return true;
          },
          [=](const Parsed& from) { return from.settings.*field; }};
}

Codec Algorithms() {
  return OrAuto({"an algorithm, a list of levels or a list of operations",
                 [](std::string_view text, Parsed& to) {
                   auto request = AlgorithmRequest::Parse(text, to.algorithm_names);
                   if (!request.ok()) {
                     to.refusal = request.status().message();
                     return false;
                   }
                   to.settings.algorithms = *std::move(request);
                   return true;
                 },
                 [](const Parsed& from) { return from.settings.algorithms.Text(); }});
}

Codec SplitRatio() {
  return OrAuto({"a decimal from 0 to 1",
                 [](std::string_view text, Parsed& to) {
                   return Store(ParseDecimal(text, 0, 1), to.settings.split_ratio);
                 },
                 [](const Parsed& from) {
                   return from.settings.split_ratio ? DecimalText(*from.settings.split_ratio) : "";
                 }});
}

Codec Level() {
  return {
      "NONE, VERSION, WARN, INFO or ABORT, or 0 to 4",
      [](std::string_view text, Parsed& to) { return Store(ParseLogLevel(text), to.log_level); },
      [](const Parsed& from) { return std::string(LogLevelName(from.log_level)); }};
}

Codec Subsystems() {
  return {absl::StrCat("ALL, or a comma list of ", LogSubsystemNames()),
          [](std::string_view text, Parsed& to) {
            to.log_mask = ParseLogMask(text).mask;
            return true;
          },
          [](const Parsed& from) { return LogMaskText(from.log_mask); },
          /*empty_is_a_value=*/true};
}

Codec PathPattern() {
  return {"a path",
          [](std::string_view text, Parsed& to) {
            to.log_file = text;
            return true;
          },
          [](const Parsed& from) { return from.log_file; }};
}

}  // namespace sccl::config_internal
