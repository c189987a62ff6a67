// A file is refused as invalid, or has a canonical text that loads back to itself.
#include <cstdint>
#include <string_view>

#include "absl/log/check.h"
#include "sccl/config/probe_config.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto config = sccl::ParseProbeConfig({reinterpret_cast<const char*>(data), size});
  if (!config.ok()) {
    CHECK(absl::IsInvalidArgument(config.status()));
    return 0;
  }
  const auto again = sccl::ParseProbeConfig(config->text);
  CHECK_OK(again.status());
  CHECK_EQ(again->text, config->text);
  CHECK_EQ(again->digest, config->digest);
  CHECK(again->warnings.empty());
  return 0;
}
