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

absl::StatusOr<Strings> Canonical(const Strings& environment, const Strings& overrides) {
  const ScopedEnvironment scope(environment);
  const absl::StatusOr<Settings> settings = LoadSettings(overrides);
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
  // In this order the one warning about unknown variables is spent on an empty environment, so the
  // logger never starts and never opens a file that the input names.
  sccl::Check(sccl::Canonical({}, items));
  sccl::Check(sccl::Canonical(items, {}));
  return 0;
}
