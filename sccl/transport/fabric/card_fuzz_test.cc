#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>

#include "sccl/transport/fabric/card.h"

// The input is tried as it is, and laid over a valid card.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using sccl::fabric::Card;
  const auto input = std::as_bytes(std::span(data, size));
  const Card valid{.capacity = 64, .link = 0, .rail_count = 1, .rails = {}};
  std::array<std::byte, sizeof(Card)> overlaid{};
  std::ranges::copy(valid.bytes(), overlaid.begin());
  std::ranges::copy(input.first(std::min(size, sizeof(Card))), overlaid.begin());

  for (const std::span<const std::byte> bytes : {input, std::span<const std::byte>(overlaid)}) {
    const absl::StatusOr<Card> card = Card::Parse(bytes);
    if (!card.ok()) continue;
    if (!std::ranges::equal(card->bytes(), bytes) || card->link >= sccl::fabric::kMostLinks ||
        card->rail_count - 1 >= card->rails.size()) {
      std::abort();
    }
    for (const Card::Rail& rail : card->rails) {
      if (std::memchr(rail.endpoint.data(), 0, rail.endpoint.size()) == nullptr) std::abort();
    }
  }
  return 0;
}
