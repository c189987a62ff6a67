#include "sccl/transport/fabric/card.h"

#include <algorithm>
#include <cstring>

namespace sccl::fabric {

absl::StatusOr<Card> Card::Parse(std::span<const std::byte> bytes) {
  Card card{};
  if (bytes.size() == sizeof(card)) std::memcpy(&card, bytes.data(), sizeof(card));
  const auto terminated = [](const Rail& rail) { return rail.endpoint.back() == 0; };
  if (card.link >= kMostLinks || card.rail_count == 0 || card.rail_count > kMostRails ||
      !std::ranges::all_of(card.rails, terminated)) {
    return absl::InternalError("the peer's description of its RDMA endpoints is malformed");
  }
  return card;
}

}  // namespace sccl::fabric
