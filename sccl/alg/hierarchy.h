// A cluster's ranks as nested groups.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "sccl/topo/cluster.h"

namespace sccl {

// A tree whose leaves are the ranks. A rank's *position* is its place among the leaves. The members
// of tier 0's groups are positions, those of a higher tier's are the groups of the tier below, and
// the top tier has one group. Levels in which no group has two members get no tier.
class Hierarchy {
 public:
  struct Tier {
    int SizeOf(int group) const { return first[group + 1] - first[group]; }
    int GroupOf(int member) const;

    int level;               // As in SCCL_ALGO. In a flat hierarchy, the outermost that is crossed.
    std::vector<int> first;  // Each group's first member, then the number of members.
    std::vector<int> sizes;  // Of groups: ascending, and each once.
  };

  // One group, in the order of the ranks.
  static Hierarchy InRankOrder(const Cluster& cluster);
  // One group, with each host's and each pod's ranks together.
  static Hierarchy Flat(const Cluster& cluster);
  // Hosts, pods, the cluster.
  static Hierarchy Nested(const Cluster& cluster);
  // The same levels with the host's last. All hosts must be of one size.
  static Hierarchy HostsLast(const Cluster& cluster);

  std::span<const Tier> tiers() const { return tiers_; }
  int ranks() const { return static_cast<int>(ranks_.size()); }
  int RankAt(int position) const { return ranks_[position]; }
  int PositionOf(int rank) const { return positions_[rank]; }

  // The member of `tier` that `rank` is, or lies under.
  int MemberOver(int rank, size_t tier) const;
  // The first position under a member of `tier`, which may be one past the last.
  int FirstPosition(size_t tier, int member) const;

  // Whether strict trees within the groups add up to the strict tree over the ranks.
  bool keeps_strict_tree() const { return keeps_strict_tree_; }
  // Whether each host's ranks have consecutive positions.
  bool keeps_hosts_together() const { return keeps_hosts_together_; }

 private:
  struct Level {
    int level;
    std::vector<int> group_sizes;
  };

  Hierarchy(const Cluster& cluster, std::vector<int> ranks, std::span<const Level> levels);

  std::vector<int> ranks_;
  std::vector<int> positions_;
  std::vector<Tier> tiers_;
  bool keeps_strict_tree_;
  bool keeps_hosts_together_;
};

}  // namespace sccl
