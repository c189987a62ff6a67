// The input's lines are "NAME=value" items, tried as overrides and as the environment.
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/log/check.h"
#include "absl/strings/str_split.h"
#include "sccl/config/settings.h"
#include "sccl/debug/scoped_environment.h"

namespace sccl {
namespace {

using Strings = std::vector<std::string>;

constexpr std::string_view kAlgorithms[] = {"one-shot", "ring", "H-D_R", "NB"};

absl::StatusOr<Strings> Canonical(const Strings& environment, const Strings& overrides) {
  const ScopedEnvironment scope(environment);
  const absl::StatusOr<Settings> settings = LoadSettings(kAlgorithms, overrides);
  if (!settings.ok()) return settings.status();
  Strings items;
  for (const SettingValue& value : settings->values) {
    items.push_back(value.name + "=" + value.value);
  }
  return items;
}

// Input is refused as invalid, or has a canonical text that loads back to itself.
void Check(const absl::StatusOr<Strings>& canonical) {
  if (canonical.ok()) {
    CHECK(Canonical(*canonical, {}) == canonical);
  } else {
    CHECK(canonical.status().code() == absl::StatusCode::kInvalidArgument);
  }
}

}  // namespace
}  // namespace sccl

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const sccl::Strings items = absl::StrSplit(
      std::string_view(reinterpret_cast<const char*>(data), size), '\n', absl::SkipEmpty());
  // A warning starts the logger in an empty environment, so it never opens a file of the input's.
  static const bool warned = sccl::Canonical({}, {"SCCL_ALGO=level3:ring"}).ok();
  CHECK(warned);
  sccl::Check(sccl::Canonical({}, items));
  sccl::Check(sccl::Canonical(items, {}));
  return 0;
}
