// The PMI-1 wire protocol, in which a request and its reply are each a line of name=value words.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sccl/bootstrap/launcher/conversation.h"

namespace sccl {

// One process's part in a job's key-value space.
class PmiClient {
 public:
  // As Noticeboard::Share. After a failure the server may still owe a reply, so the client is of no
  // more use.
  absl::StatusOr<std::string> Share(Conversation& server, int rank, const std::string& text);

  // Hydra kills the job if a rank that has spoken to it ends without this.
  static absl::Status Finalize(const Conversation& server);

 private:
  absl::Status Introduce(Conversation& server);
  // The words that name the entry for the next text.
  std::string NextEntry() const;

  std::string space_;  // Empty before the introduction.
  int next_ = 0;
};

}  // namespace sccl
