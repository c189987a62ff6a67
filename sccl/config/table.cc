#include "sccl/config/table.h"

#include <optional>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "sccl/config/value_text.h"

namespace sccl::config_internal {
namespace {

template <typename T>
bool Store(const std::optional<T>& value, T& field) {
  if (value) field = *value;
  return value.has_value();
}

std::string OneOf(std::span<const std::string_view> words) {
  return absl::StrCat(absl::StrJoin(words.first(words.size() - 1), ", "), " or ", words.back());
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
  return {"on, off, true, false, 1 or 0",
          [=](std::string_view text, Parsed& to) {
            return Store(ParseSwitch(text), to.settings.*field);
          },
          [=](const Parsed& from) { return from.settings.*field ? "on" : "off"; }};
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

Codec Algorithm() {
  static constexpr std::string_view kAutomatic[] = {"auto", "default", "NA", "null"};
  static constexpr std::string_view kNames[] = {"one-shot", "two-shot"};
  return {absl::StrCat("auto, ", OneOf(kNames)),
          [](std::string_view text, Parsed& to) {
            const std::optional<size_t> index = ParseWord(text, kNames);
            if (!index && !ParseWord(text, kAutomatic)) return false;
            to.settings.algorithm = index ? kNames[*index] : "";
            return true;
          },
          [](const Parsed& from) {
            return from.settings.algorithm.empty() ? "auto" : from.settings.algorithm;
          }};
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

}  // namespace

std::span<const Row> Table() {
  static const auto* const rows = new std::vector<Row>{
      {"SCCL_EXEC_TIMEOUT", Scope::kRank, SecondsOrNever(&Settings::exec_timeout),
       "The longest wait for a peer inside a call. When it expires, the communicator fails on "
       "every rank with a diagnosis."},
      {"SCCL_CONNECT_TIMEOUT", Scope::kRank,
       Seconds(&Settings::connect_timeout, absl::Milliseconds(10), absl::Seconds(7200)),
       "The longest wait for the other ranks while a communicator is created."},
      {"SCCL_STALL_REPORT", Scope::kRank, SecondsOrNever(&Settings::stall_report),
       "How long a call waits before one rank logs the diagnosis. The call goes on waiting."},
      {"SCCL_BUFFSIZE", Scope::kCommunicator, Mebibytes(&Settings::buffer_bytes, 4096),
       "An upper bound on staging memory per direction and communicator. It is committed on first "
       "use, and larger messages go in chunks."},
      {"SCCL_DETERMINISTIC", Scope::kCommunicator,
       Choice(&Settings::determinism, {"false", "true", "strict"}),
       "`true`: all ranks and all runs get the same bits. `strict`: the bits depend on the inputs "
       "and the rank count alone. `false` allows partial sums of narrow floats to be rounded. "
       "Every one-host schedule keeps the strict order, so all three give strict bits."},
      {"SCCL_ALGO", Scope::kCommunicator, Algorithm(),
       "The schedule of all-reduce, reduce and broadcast. `one-shot`: every rank fetches all it "
       "needs in one round. `two-shot`: each rank handles one slice, then the slices are "
       "gathered. `default`, `NA` and `null` also mean `auto`."},
      {"SCCL_PROTO", Scope::kRank, Choice(&Settings::protocol, {"auto", "staged", "single-copy"}),
       "How this rank's data reaches its peers. `staged` never lets them read the caller's "
       "buffers; `single-copy` lets them wherever they can. The sender picks, so ranks may "
       "differ."},
      {"SCCL_ENTRY_LOG_ENABLE", Scope::kRank, Switch(&Settings::entry_log),
       "Logs one INFO line per call, whatever `SCCL_DEBUG_SUBSYS` selects."},
      {"SCCL_PLAN_CACHE", Scope::kRank, Switch(&Settings::plan_cache),
       "Keeps the plans of recent calls, so that a repeated call is not planned again."},
      {kLogLevelVariable, Scope::kLogger, Level(),
       "`NONE` is silent, `VERSION` prints one line per process, `WARN` adds warnings and `INFO` "
       "adds the selected subsystems. `ABORT` prints what `INFO` prints, and never aborts."},
      {kLogMaskVariable, Scope::kLogger, Subsystems(),
       "Whose INFO lines are printed. A list replaces the default, an empty one selects nothing, "
       "and a leading `^` selects all but those listed. Warnings are never filtered."},
      {kLogFileVariable, Scope::kLogger, PathPattern(),
       "Where the log goes in place of standard error, at `WARN` and above. `%h` is the host "
       "name, `%p` the process id and `%%` a percent sign. Each process empties its file on "
       "opening it, so use `%p` for a job of several."},
  };
  return *rows;
}

std::span<const OtherVariable> OtherVariables() {
  static constexpr OtherVariable kVariables[] = {
      {"SCCL_RANK", "This process's rank, from 0. Set by `sccl run`."},
      {"SCCL_WORLD_SIZE", "The number of ranks. Set by `sccl run`."},
      {"SCCL_JOB_ID", "Text that tells this job from others on the host. Set by `sccl run`."},
      {"SCCL_LAUNCHER_PID", "The process id of `sccl run`, which sets it."},
  };
  return kVariables;
}

}  // namespace sccl::config_internal
