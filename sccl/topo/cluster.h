// Which ranks share a host, and which hosts a pod.
#pragma once

#include <span>
#include <vector>

namespace sccl {

// Any numbers, equal for ranks that are together. All ranks of a host are in one pod.
struct Seat {
  int host = 0;
  int pod = 0;
};

// Hosts and pods are numbered from 0, in the order of their lowest ranks.
class Cluster {
 public:
  // One seat per rank, and at least one.
  explicit Cluster(std::span<const Seat> seats);
  static Cluster OneHost(int ranks) { return Cluster(std::vector<Seat>(ranks)); }

  int ranks() const { return static_cast<int>(seats_.size()); }
  int hosts() const { return static_cast<int>(ranks_on_.size()); }
  int pods() const { return static_cast<int>(hosts_in_.size()); }

  Seat SeatOf(int rank) const { return seats_[rank]; }
  // Both ascending.
  std::span<const int> RanksOn(int host) const { return ranks_on_[host]; }
  std::span<const int> HostsIn(int pod) const { return hosts_in_[pod]; }

 private:
  std::vector<Seat> seats_;
  std::vector<std::vector<int>> ranks_on_;
  std::vector<std::vector<int>> hosts_in_;
};

}  // namespace sccl
