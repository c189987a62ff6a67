#include "sccl/bootstrap/launcher/node_list.h"

#include "absl/strings/ascii.h"

namespace sccl {

std::optional<std::string> FirstHost(std::string_view list) {
  constexpr size_t kMaxHostBytes = 253;
  std::string host;
  while (!list.empty() && list[0] != ',' && list[0] != ' ') {
    if (list[0] == '[') {
      const size_t end = list.find_first_not_of("0123456789,-", 1);
      if (end == list.npos || list[end] != ']' || !absl::ascii_isdigit(list[1]))
        return std::nullopt;
      host += list.substr(1, list.find_first_of(",-]") - 1);
      list.remove_prefix(end + 1);
    } else if (absl::ascii_isalnum(list[0]) || list[0] == '-' || list[0] == '.' || list[0] == '_') {
      host += list[0];
      list.remove_prefix(1);
    } else {
      return std::nullopt;
    }
    if (host.size() > kMaxHostBytes) return std::nullopt;
  }
  if (host.empty()) return std::nullopt;
  return host;
}

}  // namespace sccl
