#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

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

}  // namespace sccl
