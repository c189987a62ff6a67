// What ranks that do not share a board tell each other.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "sccl/dfx/rank_state.h"

namespace sccl {

struct Bulletin {
  enum class Kind : uint32_t {
    // For all ranks.
    kFailure,  // The communicator's.
    kState,    // One rank's.
    kSurvey,   // The same, and asks for everyone's.
    // For one rank.
    kInquiry,  // The sender's state, and asks for the receiver's.
    kReply,
    // These two have only the counters and the last call.
    kHeartbeat,  // The sender's, for its neighbours.
    kHearsay,    // For all, of a rank that does not answer. It is `stopped` if its host does.
  };

  static constexpr size_t kMostBytes = 8192;

  // Older calls and the ends of long texts are left out.
  std::string Encode() const;
  // Empty for bytes that are not a bulletin of a communicator with `ranks` ranks.
  static std::optional<Bulletin> Decode(std::string_view bytes, int ranks);

  Kind kind = Kind::kState;
  int rank = 0;          // Whose state this is.
  uint64_t version = 0;  // Higher for a later state of that rank.
  RankState state = {};
  absl::Status failure = {};
};

}  // namespace sccl
