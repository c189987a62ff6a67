#include "sccl/alg/hierarchy.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <utility>

namespace sccl {
namespace {

std::vector<int> HostsByPod(const Cluster& cluster) {
  std::vector<int> hosts;
  for (int pod = 0; pod < cluster.pods(); ++pod) {
    hosts.insert(hosts.end(), cluster.HostsIn(pod).begin(), cluster.HostsIn(pod).end());
  }
  return hosts;
}

std::vector<int> RanksByHost(const Cluster& cluster) {
  std::vector<int> ranks;
  for (const int host : HostsByPod(cluster)) {
    ranks.insert(ranks.end(), cluster.RanksOn(host).begin(), cluster.RanksOn(host).end());
  }
  return ranks;
}

std::vector<int> PodSizes(const Cluster& cluster) {
  std::vector<int> sizes;
  for (int pod = 0; pod < cluster.pods(); ++pod) {
    sizes.push_back(static_cast<int>(cluster.HostsIn(pod).size()));
  }
  return sizes;
}

int OutermostLevel(const Cluster& cluster) {
  if (cluster.pods() > 1) return 2;
  return cluster.hosts() > 1 ? 1 : 0;
}

int RunsOfOneHost(const Cluster& cluster, std::span<const int> ranks) {
  int runs = 1;
  for (size_t i = 1; i < ranks.size(); ++i) {
    if (cluster.SeatOf(ranks[i]).host != cluster.SeatOf(ranks[i - 1]).host) ++runs;
  }
  return runs;
}

// The strict tree's subtrees are of one power of two, except for a smaller last one.
bool AreSubtrees(std::span<const int> sizes) {
  if (sizes.size() == 1) return true;
  return std::has_single_bit(static_cast<unsigned>(sizes[0])) && sizes.back() <= sizes[0] &&
         std::all_of(sizes.begin(), sizes.end() - 1, [&](int size) { return size == sizes[0]; });
}

}  // namespace

int Hierarchy::Tier::GroupOf(int member) const {
  return static_cast<int>(std::ranges::upper_bound(first, member) - first.begin()) - 1;
}

Hierarchy::Hierarchy(const Cluster& cluster, std::vector<int> ranks, std::span<const Level> levels)
    : ranks_(std::move(ranks)),
      positions_(ranks_.size()),
      keeps_strict_tree_(std::ranges::is_sorted(ranks_)),
      keeps_hosts_together_(RunsOfOneHost(cluster, ranks_) == cluster.hosts()) {
  for (int position = 0; position < this->ranks(); ++position)
    positions_[ranks_[position]] = position;
  for (const auto& [level, group_sizes] : levels) {
    const bool only_rank = ranks_.size() == 1 && tiers_.empty();
    if (std::ranges::max(group_sizes) == 1 && !only_rank) continue;
    Tier& tier = tiers_.emplace_back(Tier{level, {0}, group_sizes});
    for (const int size : group_sizes) tier.first.push_back(tier.first.back() + size);
    std::ranges::sort(tier.sizes);
    tier.sizes.erase(std::ranges::unique(tier.sizes).begin(), tier.sizes.end());
    keeps_strict_tree_ = keeps_strict_tree_ && AreSubtrees(group_sizes);
  }
}

Hierarchy Hierarchy::InRankOrder(const Cluster& cluster) {
  std::vector<int> ranks(cluster.ranks());
  std::iota(ranks.begin(), ranks.end(), 0);
  return {cluster, std::move(ranks), std::array{Level{OutermostLevel(cluster), {cluster.ranks()}}}};
}

Hierarchy Hierarchy::Flat(const Cluster& cluster) {
  return {cluster, RanksByHost(cluster),
          std::array{Level{OutermostLevel(cluster), {cluster.ranks()}}}};
}

Hierarchy Hierarchy::Nested(const Cluster& cluster) {
  std::array levels = {Level{0, {}}, Level{1, PodSizes(cluster)}, Level{2, {cluster.pods()}}};
  for (const int host : HostsByPod(cluster)) {
    levels[0].group_sizes.push_back(static_cast<int>(cluster.RanksOn(host).size()));
  }
  return {cluster, RanksByHost(cluster), levels};
}

Hierarchy Hierarchy::HostsLast(const Cluster& cluster) {
  const int per_host = cluster.ranks() / cluster.hosts();
  const std::vector<int> hosts = HostsByPod(cluster);
  const std::vector<int> pod_sizes = PodSizes(cluster);
  std::vector<int> ranks;
  std::array levels = {Level{1, {}}, Level{2, std::vector<int>(per_host, cluster.pods())},
                       Level{0, {per_host}}};
  for (int local = 0; local < per_host; ++local) {
    for (const int host : hosts) ranks.push_back(cluster.RanksOn(host)[local]);
    levels[0].group_sizes.insert(levels[0].group_sizes.end(), pod_sizes.begin(), pod_sizes.end());
  }
  return {cluster, std::move(ranks), levels};
}

int Hierarchy::MemberOver(int rank, size_t tier) const {
  int member = positions_[rank];
  for (size_t below = 0; below < tier; ++below) member = tiers_[below].GroupOf(member);
  return member;
}

int Hierarchy::FirstPosition(size_t tier, int member) const {
  while (tier > 0) member = tiers_[--tier].first[member];
  return member;
}

}  // namespace sccl
