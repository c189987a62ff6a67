// The one kind of message in a rendezvous.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/time/time.h"

namespace sccl {

struct Notice {
  std::string Encode() const;
  // Empty for bytes that are not a notice.
  static std::optional<Notice> Decode(std::string_view bytes);

  int32_t version = 0;  // Of the sender's SCCL.
  int32_t rank = 0;     // Whose contribution this is.
  int32_t size = 0;
  absl::Duration patience;  // How much longer the sender will wait.
  absl::StatusCode code = absl::StatusCode::kOk;
  std::string body;  // The contribution or, if `code` is not OK, the error's text.
};

}  // namespace sccl
