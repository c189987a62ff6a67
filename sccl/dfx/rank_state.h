// What is known about one rank at one moment: the input of every diagnosis.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sccl/core/call.h"
#include "sccl/core/signature.h"
#include "sccl/dfx/finding.h"
#include "sccl/dfx/fixed_text.h"

namespace sccl {

// `names` are in the order of the enumerators.
template <class Enum>
std::string_view NameIn(std::span<const std::string_view> names, Enum value) {
  return static_cast<size_t>(value) < names.size() ? names[static_cast<size_t>(value)] : "unknown";
}

// A call, in a fixed size and with no pointers. Longer labels are cut.
struct CallRecord {
  static CallRecord Of(const Call& call) {
    CallRecord record{.signature = call.signature};
    if (call.extras != nullptr) record.Label(*call.extras);
    return record;
  }

  // An operation that a user has built. It is signed as a barrier with a root that none can have.
  static CallRecord Custom(std::string_view name, uint64_t count, DataType type);
  bool is_custom() const {
    return signature.operation == Operation::kBarrier && signature.root < 0;
  }

  std::string_view name() const;
  void Label(const CallExtras& extras);
  std::string Describe() const;

  Signature signature;
  uint64_t debug_number = 0;
  std::array<char, 22> tag{};
  std::array<char, 10> algorithm{};
};

// Nanoseconds since 1970 on the clock of the rank's host, or 0 if unknown. A short call that never
// had to wait has no end.
struct CallTimes {
  int64_t began = 0;
  int64_t ended = 0;
};

// In some communicator, `rank` is held up by `peer`.
struct Hop {
  uint64_t communicator = 0;
  std::array<char, 32> name{};
  int32_t rank = 0;
  int32_t peer = kAnySource;
  uint64_t number = 0;  // The call's; 0 for a send or receive.
  CallRecord call = {};
};

// A rank's wait in another communicator, followed from one communicator to the next to its cause.
struct Detour {
  std::span<const Hop> hops() const { return std::span(route).first(hop_count); }
  bool valid() const;

  uint64_t hop_count = 0;
  std::array<Hop, 5> route{};
  Finding finding;
  std::array<char, 320> cause{};
};

enum class Presence : uint32_t {
  kPresent,
  kLeft,  // It finalized or destroyed the communicator.
  kDied,  // Its process ended first.
};

inline constexpr auto kPresenceNames = std::to_array<std::string_view>({"present", "left", "died"});

struct RankState {
  Presence presence = Presence::kPresent;
  int pid = 0;
  bool stopped = false;  // Its process lives but does not run.
  // It is on another host and was not heard from just now, so it may have come further than this.
  // It then counts as stopped if its host still answers.
  bool outdated = false;
  std::string fate;                // How it is known to be gone, if it is on another host.
  std::optional<int> wait_status;  // How its process ended, as waitpid would say, where known.

  // Collective calls made, started and finished. The first call is number 1.
  uint64_t submitted = 0;
  uint64_t head = 0;
  uint64_t tail = 0;
  std::vector<CallRecord> recent;  // Consecutive calls, ending with number `head`.
  std::vector<CallTimes> times;    // Of those, as far as it goes.

  bool waiting = false;
  int64_t waited_ns = 0;
  int waiting_for = kAnySource;
  std::optional<CallRecord> transfer;  // The send or receive in which it waits, if it is one.
  std::string refusal;                 // Why its latest refused call was refused.

  std::optional<Detour> detour;

  // What is wrong with its network link to `troubled_peer`, if anything.
  std::string link_trouble;
  int troubled_peer = 0;

  // Null if call `number` has not started, or is too old.
  const CallRecord* Find(uint64_t number) const {
    if (number > head || head - number >= recent.size()) return nullptr;
    return &recent[recent.size() - 1 - (head - number)];
  }
  CallTimes TimesOf(uint64_t number) const {
    const CallRecord* const record = Find(number);
    return record != nullptr && record - recent.data() < std::ssize(times)
               ? times[record - recent.data()]
               : CallTimes();
  }
};

}  // namespace sccl
