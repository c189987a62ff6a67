#include "sccl/topo/cluster.h"

#include "absl/container/flat_hash_map.h"

namespace sccl {

Cluster::Cluster(std::span<const Seat> seats) {
  absl::flat_hash_map<int, Seat> host_seats;
  absl::flat_hash_map<int, int> pod_numbers;
  for (const Seat& given : seats) {
    const auto [known, is_new_host] = host_seats.try_emplace(given.host);
    Seat& seat = known->second;
    if (is_new_host) {
      const auto [pod, is_new_pod] = pod_numbers.try_emplace(given.pod, pods());
      if (is_new_pod) hosts_in_.emplace_back();
      seat = {hosts(), pod->second};
      hosts_in_[seat.pod].push_back(seat.host);
      ranks_on_.emplace_back();
    }
    ranks_on_[seat.host].push_back(ranks());
    seats_.push_back(seat);
  }
}

}  // namespace sccl
