// The gist of a diagnosis, in a fixed size and with no pointers.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string_view>

#include "absl/status/status.h"

namespace sccl {

// Of several that hold at once, a diagnosis gives the first.
enum class Fault : uint32_t {
  kNone,
  kMismatch,
  kDied,
  kLeft,
  kStopped,
  kSilent,  // The rank's host does not answer.
  kAbsent,  // It never made the call.
  kQueued,  // It made the call, but earlier work holds up its stream.
  kStuck,   // It runs, and makes no progress inside the call.
  kLinkDown,
  kCycle,
  kUnsent,  // A receive from any rank has no sender.
  kAborted,
  kOther,
};

inline constexpr auto kFaultNames = std::to_array<std::string_view>(
    {"none", "mismatch", "died", "left", "stopped", "silent", "absent", "queued", "stuck",
     "link_down", "cycle", "unsent", "aborted", "other"});

struct Finding {
  static Finding Of(Fault fault, std::span<const int> culprits, uint64_t call = 0);
  // What `failure` carries. Without that, kOther for an error and kNone for success.
  static Finding In(const absl::Status& failure);

  absl::Status AttachTo(absl::Status failure) const;
  std::span<const int> culprits() const { return std::span(listed).first(listed_count); }
  bool valid() const { return fault <= Fault::kOther && listed_count <= listed.size(); }

  Fault fault = Fault::kNone;
  uint32_t listed_count = 0;
  uint64_t call = 0;             // 0 if no collective call is concerned.
  std::array<int, 16> listed{};  // The first of the culprits.
  // The name of the communicator that numbers the call and the culprits, if it is another one.
  std::array<char, 32> elsewhere{};
};

}  // namespace sccl
