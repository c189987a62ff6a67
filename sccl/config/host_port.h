// Network addresses as users write them.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "sccl/os/address.h"

namespace sccl {

// Where to connect, as SCCL_COMM_ID gives it.
struct HostPort {
  // Takes "name:port", "10.0.0.1:port" and "[::1]:port". It never looks a name up.
  static std::optional<HostPort> Parse(std::string_view text);

  // As Parse takes it.
  std::string Text() const;

  std::string host;  // In lower case and without brackets, as Address::Resolve takes it.
  uint16_t port;     // Never 0.
};

// An address of a host as a user gives it: with no port, and not the wildcard.
std::optional<Address> ParseReachableAddress(std::string_view text);
inline constexpr char kReachableAddress[] =
    "one IPv4 or IPv6 address that peers can reach, without a port";

}  // namespace sccl
