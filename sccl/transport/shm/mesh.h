#pragma once

#include <array>
#include <cstddef>
#include <utility>
#include <vector>

#include "sccl/transport/shm/link.h"
#include "sccl/transport/shm/loan.h"
#include "sccl/transport/shm/segment.h"

namespace sccl::shm {

// One rank's connections to all the others on its host. `segment` and `registrations` must outlive
// it.
class Mesh {
 public:
  // `crowded`: the ranks do not each have a CPU of their own.
  Mesh(const Segment& segment, std::vector<Neighbour> neighbours,
       const Registrations& registrations, ProtocolChoice choice, bool crowded)
      : board_(segment.board()),
        loans_(board_, std::move(neighbours), registrations, choice),
        buffer_bytes_(segment.buffer_bytes()),
        crowded_(crowded) {
    const auto [self, ranks] = board_.position();
    for (const Lane lane : {Lane::kCollective, Lane::kPairwise}) {
      for (int peer = 0; peer < ranks; ++peer) {
        Link& link = links_[static_cast<size_t>(lane)].emplace_back();
        if (peer != self) link = segment.MakeLink(lane, peer);
        link.set_far(loans_.neighbour(peer).distance != Distance::kSharedCache);
      }
    }
  }
  Mesh(const Mesh&) = delete;
  Mesh& operator=(const Mesh&) = delete;

  const Board& board() const { return board_; }
  Link& link(Lane lane, int peer) { return links_[static_cast<size_t>(lane)][peer]; }
  Loans& loans() { return loans_; }
  const Caches& caches() const { return loans_.caches(); }
  size_t buffer_bytes() const { return buffer_bytes_; }
  bool crowded() const { return crowded_; }

 private:
  Board board_;
  Loans loans_;
  std::array<std::vector<Link>, 2> links_;
  size_t buffer_bytes_;
  bool crowded_;
};

}  // namespace sccl::shm
