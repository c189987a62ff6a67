#include "sccl/config/host_port.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sccl/config/value_text.h"

namespace sccl {
namespace {

bool IsHostName(std::string_view text) {
  constexpr size_t kMaxBytes = 254;  // DNS's limit, with a final dot.
  return !text.empty() && text.size() <= kMaxBytes && std::ranges::all_of(text, [](char c) {
    return absl::ascii_isalnum(c) || absl::StrContains("-._", c);
  });
}

}  // namespace

std::optional<HostPort> HostPort::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  if (colon == text.npos) return std::nullopt;
  const std::optional<uint64_t> port =
      config_internal::ParseWhole(text.substr(colon + 1), 1, UINT16_MAX);
  if (!port) return std::nullopt;
  if (const std::optional<Address> address = Address::Parse(text); address && address->port()) {
    return HostPort{address->WithPort(0).Text(), address->port()};
  }
  if (!IsHostName(text.substr(0, colon))) return std::nullopt;
  return HostPort{absl::AsciiStrToLower(text.substr(0, colon)), static_cast<uint16_t>(*port)};
}

std::string HostPort::Text() const {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port)
                                      : absl::StrCat(host, ":", port);
}

std::optional<Address> ParseReachableAddress(std::string_view text) {
  const std::optional<Address> address = Address::Parse(text);
  if (!address || address->port() != 0 || address->Text() == "0.0.0.0" || address->Text() == "::") {
    return std::nullopt;
  }
  return address;
}

}  // namespace sccl
