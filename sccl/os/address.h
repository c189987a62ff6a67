#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace sccl {

// An IPv4 or IPv6 address and a port, which is 0 where there is none.
class Address {
 public:
  // Takes "10.0.0.1", "10.0.0.1:80", "::1" and "[::1]:80". It never looks a name up.
  static std::optional<Address> Parse(std::string_view text);
  // Empty for any other family.
  static std::optional<Address> Of(const sockaddr& address);
  // Looks `host` up, which may take as long as the resolver does. Gives at least one address.
  static absl::StatusOr<std::vector<Address>> Resolve(const std::string& host, uint16_t port);

  int family() const { return v4_.sin_family; }
  uint16_t port() const { return ntohs(v4_.sin_port); }
  Address WithPort(uint16_t port) const;
  bool is_loopback() const;

  // As Parse takes it.
  std::string Text() const;
  bool operator==(const Address& other) const { return Text() == other.Text(); }

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&v6_); }
  socklen_t length() const { return family() == AF_INET ? sizeof(v4_) : sizeof(v6_); }

 private:
  union {
    sockaddr_in v4_;
    sockaddr_in6 v6_{};
  };
};

// Both ends included.
struct PortRange {
  uint16_t first;
  uint16_t last;
};

}  // namespace sccl
