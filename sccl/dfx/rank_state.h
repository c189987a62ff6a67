// What is known about one rank at one moment: the input of every diagnosis.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "sccl/core/call.h"
#include "sccl/core/signature.h"

namespace sccl {

// A call, in a fixed size and with no pointers. Longer labels are cut.
struct CallRecord {
  static CallRecord Of(const Call& call) {
    CallRecord record{.signature = call.signature};
    if (call.extras != nullptr) record.Label(*call.extras);
    return record;
  }

  void Label(const CallExtras& extras);
  std::string Describe() const;

  Signature signature;
  uint64_t debug_number = 0;
  std::array<char, 22> tag{};
  std::array<char, 10> algorithm{};
};

enum class Presence : uint32_t {
  kPresent,
  kLeft,  // It finalized or destroyed the communicator.
  kDied,  // Its process ended first.
};

struct RankState {
  Presence presence = Presence::kPresent;
  int pid = 0;
  bool stopped = false;  // Its process lives but does not run.
  // It is on another host and was not heard from just now, so it may have come further than this.
  // It then counts as stopped if its host still answers.
  bool outdated = false;
  std::string fate;  // How it is known to be gone, if it is on another host.

  // Collective calls made, started and finished. The first call is number 1.
  uint64_t submitted = 0;
  uint64_t head = 0;
  uint64_t tail = 0;
  std::vector<CallRecord> recent;  // Consecutive calls, ending with number `head`.

  bool waiting = false;
  int waiting_for = kAnySource;
  std::optional<CallRecord> transfer;  // The send or receive in which it waits, if it is one.
  std::string refusal;                 // Why its latest refused call was refused.

  // What is wrong with its network link to `troubled_peer`, if anything.
  std::string link_trouble;
  int troubled_peer = 0;

  // Null if call `number` has not started, or is too old.
  const CallRecord* Find(uint64_t number) const {
    if (number > head || head - number >= recent.size()) return nullptr;
    return &recent[recent.size() - 1 - (head - number)];
  }
};

}  // namespace sccl
