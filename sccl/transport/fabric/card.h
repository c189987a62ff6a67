// What one end of a link tells the other, so that it can be written to.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "absl/status/statusor.h"

namespace sccl::fabric {

// The most NICs that one rank uses.
inline constexpr size_t kMostRails = 8;

// A link's number, and a count of its messages, share the 32 bits that a write can announce.
inline constexpr uint32_t kMostLinks = 1 << 17;

// An endpoint's address in its provider's format, padded with at least one zero.
using EndpointName = std::array<char, 104>;

// How a peer names registered memory.
struct RemoteKey {
  uint64_t base;
  uint64_t key;
};

struct Card {
  struct Rail {
    EndpointName endpoint;
    RemoteKey slots;
  };

  // Checks what a peer sent.
  static absl::StatusOr<Card> Parse(std::span<const std::byte> bytes);
  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(this, 1)); }

  uint64_t capacity;
  uint32_t link;
  uint32_t rail_count;
  std::array<Rail, kMostRails> rails;
};

static_assert(std::has_unique_object_representations_v<Card> && sizeof(Card) <= 1024);

}  // namespace sccl::fabric
