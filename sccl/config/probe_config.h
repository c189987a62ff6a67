// The precision probe's configuration file. docs/probe-config.md describes each key.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sccl/config/probe_selection.h"

namespace sccl {

enum class ProbeTask {
  kStatistics,
  kTensor,
  kOverflowCheck,
  kFreeBenchmark,
  kAccCheck,
  kGradProbe
};
inline constexpr auto kProbeTaskNames = std::to_array<std::string_view>(
    {"statistics", "tensor", "overflow_check", "free_benchmark", "acc_check", "grad_probe"});

// Groups and regions; calls; the tasks inside calls; both of the first two.
enum class ProbeLevel { kL0, kL1, kL2, kMix };
inline constexpr auto kProbeLevelNames = std::to_array<std::string_view>({"L0", "L1", "L2", "mix"});

enum class Perturbation {
  kImprovePrecision,
  kAddNoise,
  kBitNoise,
  kChangeValue,
  kNoChange,
  kToCpu
};
inline constexpr auto kPerturbationNames = std::to_array<std::string_view>(
    {"improve_precision", "add_noise", "bit_noise", "change_value", "no_change", "to_cpu"});

constexpr std::string_view NameOf(ProbeTask task) {
  return kProbeTaskNames[static_cast<size_t>(task)];
}
constexpr std::string_view NameOf(ProbeLevel level) {
  return kProbeLevelNames[static_cast<size_t>(level)];
}
constexpr std::string_view NameOf(Perturbation mode) {
  return kPerturbationNames[static_cast<size_t>(mode)];
}

// Throughout, the initialisers are the documented defaults.

// `data_mode`. At least one of each pair is set.
struct DataMode {
  bool forward = true;
  bool backward = true;
  bool input = true;
  bool output = true;
};

// `summary_mode`. The word "md5" adds a checksum to the default; a list sets only what it names.
struct SummaryMode {
  bool max = true;
  bool min = true;
  bool mean = true;
  bool l2norm = true;
  bool nan_count = true;
  bool negative_inf_count = true;
  bool positive_inf_count = true;
  bool md5 = false;
};

// What `statistics` and `tensor` share.
struct RecordingConfig {
  NameSelection names;
  DataMode data_mode;
  SummaryMode summary;
};

struct StatisticsConfig : RecordingConfig {
  NameFilter tensor_list;  // The calls that it Matches have their data saved too.
};

enum class TensorFormat { kNpy, kBin };

struct TensorConfig : RecordingConfig {
  TensorFormat file_format = TensorFormat::kNpy;
  std::vector<std::string> backward_input;
};

enum class OverflowSource { kAll, kAicore, kAtomic };

struct OverflowCheckConfig {
  int64_t overflow_nums = 1;  // -1 is no limit.
  OverflowSource check_mode = OverflowSource::kAll;
};

struct FreeBenchmarkConfig {
  NameFilter names;  // From `scope`, as whole names, or from `list`.
  Perturbation pert_mode = Perturbation::kImprovePrecision;
  bool fix = false;       // `handler_type`.
  bool backward = false;  // `fuzz_stage`.
  bool if_preheat = false;
  int64_t preheat_step = 15;
  int64_t max_sample = 20;
};

struct AccCheckConfig {
  bool Selects(std::string_view name) const {
    return !black_list.Matches(name) && white_list.Selects(name);
  }

  NameFilter white_list;
  NameFilter black_list;
  std::string error_data_path = "./";  // Absolute once loaded.
};

struct GradProbeConfig {
  int grad_level = 1;  // 0, 1 or 2.
  NameFilter param_list;
  std::vector<double> bounds = {-1, 0, 1};  // Rising.
};

struct ProbeConfig {
  // The selected ones, in the order of the enumerators.
  std::vector<ProbeTask> Tasks() const;
  // The items of filters that no name has matched so far, each as `statistics.list: "item"`.
  std::vector<std::string> UnmatchedFilters() const;

  // A task is selected if it has a value.
  std::optional<StatisticsConfig> statistics;
  std::optional<TensorConfig> tensor;
  std::optional<OverflowCheckConfig> overflow_check;
  std::optional<FreeBenchmarkConfig> free_benchmark;
  std::optional<AccCheckConfig> acc_check;
  std::optional<GradProbeConfig> grad_probe;

  std::string dump_path = "./output";  // Absolute once loaded.
  NumberSet ranks;
  NumberSet steps;
  ProbeLevel level = ProbeLevel::kL1;
  int32_t seed = 1234;
  bool is_deterministic = false;
  bool enable_dataloader = false;
  bool async_dump = false;
  bool high_precision = false;  // `precision`.

  // The configuration in force, as JSON that loads again: every key, in one spelling.
  std::string text;
  // Equal on two ranks if their `text` is, apart from `rank` and the paths, which only say who
  // writes and where. Never 0, which can thus stand for no configuration.
  uint64_t digest = 0;
  // Unknown keys and keys that do nothing, for the caller to log.
  std::vector<std::string> warnings;
};

// Errors are InvalidArgument, and start with the JSON path of the key, such as "step[2]".
absl::StatusOr<ProbeConfig> ParseProbeConfig(std::string_view text);

// As ParseProbeConfig, for a file. Errors and warnings name it.
absl::StatusOr<ProbeConfig> LoadProbeConfig(const std::string& path);

}  // namespace sccl
