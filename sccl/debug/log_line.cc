#include "sccl/debug/log_line.h"

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"

namespace sccl::log_internal {

std::string OneLine(std::string_view text, size_t max_bytes) {
  std::string line;
  for (const char& c : text.substr(0, max_bytes + 1)) {
    const std::string_view character(&c, 1);
    line += absl::ascii_iscntrl(c) ? absl::CHexEscape(character) : std::string(character);
  }
  if (line.size() <= max_bytes) return line;

  constexpr std::string_view kEllipsis = "...";
  size_t end = max_bytes - kEllipsis.size();
  // A UTF-8 character has at most three continuation bytes, each 10xxxxxx.
  for (int i = 0; i < 3 && end > 0 && (line[end] & 0xc0) == 0x80; ++i) --end;
  return line.replace(end, std::string::npos, kEllipsis);
}

}  // namespace sccl::log_internal
