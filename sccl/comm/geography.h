// Who is where, as pure functions of what all ranks have told each other.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "sccl/alg/medium.h"
#include "sccl/comm/member.h"
#include "sccl/config/settings.h"
#include "sccl/topo/cluster.h"

namespace sccl {

struct Geography {
  // All ranks share memory.
  static Geography Together(std::span<const Member> members);
  static Geography Of(std::span<const Member> members, std::span<const Bearings> bearings,
                      const Settings& settings);

  std::vector<int> SharersOf(int rank) const;
  bool needs_network() const;

  // Takes in the network's speed, and whether the fabric is to carry the data.
  void Connect(std::span<const Contact> contacts);
  // Why the two ranks use the transport that they do.
  std::string Explain(int rank, int peer, const Settings& settings) const;

  // Each by rank.
  std::vector<Seat> seats;
  std::vector<int> islands;  // Equal for ranks that share memory.
  std::vector<std::string> host_names;

  Media media;
  std::string why_no_fabric;
};

inline bool MayShareMemory(const Settings& settings) {
  return settings.transports.shm && !settings.network_within_hosts;
}

}  // namespace sccl
