#include "sccl/comm/offspring.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sccl/dfx/diagnosis.h"
#include "sccl/os/clock.h"

namespace sccl {
namespace {

// A meeting of some of the parent's ranks, at the listeners that its rank `leader` already has.
Site SiteWithin(const Communicator& parent, std::string_view name, int leader) {
  Site site{absl::StrCat(name, " of ", parent.wiring().id), std::nullopt,
            parent.blueprint().site.whereabouts};
  if (!parent.wiring().network) return site;
  const Network::Options& network = parent.wiring().network->options();
  Venue& venue = site.venue.emplace();
  venue.secret = network.secret;
  venue.door = site.meeting;
  venue.advice = "SCCL_SOCKET_IFNAME chooses the interface";
  venue.open = [&network] { return network.listeners; };
  venue.locate = [&network, leader] { return network.peers[leader].addresses; };
  return site;
}

}  // namespace

Interruption AfterGrace(Interruption loss, absl::Duration grace, Interruption otherwise) {
  return [loss = std::move(loss), grace, otherwise = std::move(otherwise), seen = absl::Status(),
          deadline = absl::InfiniteDuration()]() mutable {
    if (seen.ok()) {
      seen = loss();
      if (!seen.ok()) deadline = Uptime() + grace;
    }
    return Uptime() >= deadline ? seen : otherwise();
  };
}

absl::Status AnyDeparture(const Board& board, std::span<const int> ranks) {
  for (const int rank : ranks) {
    if (board.entry(rank).presence() != Presence::kPresent) {
      return absl::AbortedError(DescribeDeparture(board.ReadAll(), rank));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<Packet>> ExchangeWithin(const Communicator& parent,
                                                   std::string_view name,
                                                   const absl::StatusOr<Contribution>& own,
                                                   absl::Duration timeout,
                                                   Interruption interruption) {
  const Site site = SiteWithin(parent, name, 0);
  return Rendezvous({site.meeting, parent.position(), timeout, std::move(interruption),
                     site.venue ? &*site.venue : nullptr})
      .Exchange(own);
}

absl::StatusOr<std::shared_ptr<Communicator>> CreateChild(const Communicator& parent,
                                                          std::span<const int> ranks,
                                                          Blueprint child) {
  const auto self = std::ranges::find(ranks, parent.position().rank);
  if (self == ranks.end()) return nullptr;
  child.site = SiteWithin(parent, child.site.meeting, ranks[0]);
  child.position = {static_cast<int>(self - ranks.begin()), static_cast<int>(ranks.size())};
  child.device = parent.blueprint().device;
  child.is_world = false;
  child.parent_rank = *self;
  child.crowded = parent.wiring().geography.media.crowded;
  return Communicator::Create(std::move(child));
}

}  // namespace sccl
