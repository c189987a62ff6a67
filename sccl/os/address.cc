#include "sccl/os/address.h"

#include <arpa/inet.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"

namespace sccl {

std::optional<Address> Address::Parse(std::string_view text) {
  uint32_t port = 0;
  const size_t colon = text.rfind(':');
  if (colon != text.npos && (text.find(':') == colon || text.substr(0, colon).ends_with(']'))) {
    const std::string_view digits = text.substr(colon + 1);
    if (!std::ranges::all_of(digits, absl::ascii_isdigit) || !absl::SimpleAtoi(digits, &port) ||
        port > UINT16_MAX) {
      return std::nullopt;
    }
    text = text.substr(0, colon);
  }
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  const std::string host(bracketed ? text.substr(1, text.size() - 2) : text);
  if (host.find('\0') != host.npos) return std::nullopt;
  Address address;
  if (!bracketed && inet_pton(AF_INET, host.c_str(), &address.v4_.sin_addr) == 1) {
    address.v4_.sin_family = AF_INET;
  } else if (inet_pton(AF_INET6, host.c_str(), &address.v6_.sin6_addr) == 1) {
    address.v6_.sin6_family = AF_INET6;
  } else {
    return std::nullopt;
  }
  return address.WithPort(port);
}

std::optional<Address> Address::Of(const sockaddr& address) {
  if (address.sa_family != AF_INET && address.sa_family != AF_INET6) return std::nullopt;
  Address copy;
  copy.v4_.sin_family = address.sa_family;
  std::memcpy(&copy.v6_, &address, copy.length());
  return copy;
}

absl::StatusOr<std::vector<Address>> Address::Resolve(const std::string& host, uint16_t port) {
  addrinfo wanted{};
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(host.c_str(), nullptr, &wanted, &first); error != 0) {
    return absl::UnavailableError(absl::StrCat("cannot look up the host \"", absl::CHexEscape(host),
                                               "\": ", gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, freeaddrinfo);
  std::vector<Address> addresses;
  for (const addrinfo* found = first; found != nullptr; found = found->ai_next) {
    const std::optional<Address> address = Of(*found->ai_addr);
    if (address && std::ranges::count(addresses, address->WithPort(port)) == 0) {
      addresses.push_back(address->WithPort(port));
    }
  }
  return addresses;
}

Address Address::WithPort(uint16_t port) const {
  Address address = *this;
  address.v4_.sin_port = htons(port);
  return address;
}

bool Address::is_loopback() const {
  return family() == AF_INET ? ntohl(v4_.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET
                             : IN6_IS_ADDR_LOOPBACK(&v6_.sin6_addr);
}

std::string Address::Text() const {
  std::array<char, INET6_ADDRSTRLEN> host{};
  const bool is_v4 = family() == AF_INET;
  inet_ntop(family(), is_v4 ? static_cast<const void*>(&v4_.sin_addr) : &v6_.sin6_addr, host.data(),
            host.size());
  if (port() == 0) return host.data();
  return absl::StrCat(is_v4 ? "" : "[", host.data(), is_v4 ? ":" : "]:", port());
}

}  // namespace sccl
