// The few requests that SCCL makes of PyTorch's TCPStore. Its libuv server and its older one speak
// the same protocol since version 2.2.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sccl/bootstrap/launcher/conversation.h"

namespace sccl {

class TorchClient {
 public:
  // Every key gets `prefix`. `store` must outlive the client.
  TorchClient(const Conversation& store, std::string prefix)
      : store_(store), prefix_(std::move(prefix)) {}

  // Must come first on a connection.
  absl::Status Introduce() const;

  // The store does not acknowledge it. The reply to any later request does.
  absl::Status Set(std::string_view key, std::string_view value) const;
  // Returns the counter's new value. A counter starts at 0.
  absl::StatusOr<int64_t> Add(std::string_view key, int64_t amount) const;
  absl::StatusOr<bool> Has(std::string_view key) const;
  // Waits for the key to be set.
  absl::StatusOr<std::string> Get(std::string_view key) const;

 private:
  std::string Key(std::string_view key) const;

  const Conversation& store_;
  std::string prefix_;
};

}  // namespace sccl
