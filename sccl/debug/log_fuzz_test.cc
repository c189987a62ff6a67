// Gives the same text to each parser of the logger's variables, and to the line formatter.
#include <algorithm>
#include <climits>
#include <cstdint>
#include <string>
#include <string_view>

#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "sccl/debug/log_line.h"
#include "sccl/debug/log_options.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);

  if (const auto level = sccl::ParseLogLevel(text)) {
    CHECK(sccl::ParseLogLevel(sccl::LogLevelName(*level)) == level);
  }
  const sccl::LogMask mask = sccl::ParseLogMask(text).mask;
  CHECK_EQ(sccl::ParseLogMask(sccl::LogMaskText(mask)).mask, mask);

  if (const auto path = sccl::ExpandLogPath(text, "host", 1234); path.ok()) {
    CHECK_LT(path->size(), size_t{PATH_MAX});
    CHECK(text.find('%') != text.npos || *path == text);
  }
  const std::string line = sccl::log_internal::OneLine(text, 32);
  CHECK_LE(line.size(), 32u);
  CHECK(std::ranges::none_of(line, absl::ascii_iscntrl));
  return 0;
}
