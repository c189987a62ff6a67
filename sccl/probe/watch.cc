#include "sccl/probe/watch.h"

#include <algorithm>
#include <mutex>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "sccl/os/process.h"
#include "sccl/probe/session.h"
#include "sccl/probe/timeline.h"

namespace sccl::probe {
namespace {

struct History {
  std::mutex mutex;
  absl::flat_hash_map<size_t, int> namesakes;  // By a digest of the name.
  std::weak_ptr<const int> world_rank;
};

// A rank keeps the number that it claims, unless two claim one, as the threads of a process do.
// Otherwise it takes its rank, or if that is claimed, a number beyond all others.
int WorldRankOf(std::span<const Badge> badges, int rank) {
  std::vector<int> claims;
  for (const Badge& badge : badges) {
    if (badge.world_rank >= 0) claims.push_back(badge.world_rank);
  }
  std::ranges::sort(claims);
  if (std::ranges::adjacent_find(claims) != claims.end()) return rank;
  if (badges[rank].world_rank >= 0) return badges[rank].world_rank;
  if (!std::ranges::binary_search(claims, rank)) return rank;
  const auto displaced = std::ranges::count_if(
      claims, [&](int claim) { return claim < rank && badges[claim].world_rank < 0; });
  return std::max(claims.back() + 1, static_cast<int>(badges.size())) + static_cast<int>(displaced);
}

}  // namespace

Badge MakeBadge(const Session* session, const std::string& name, const Lineage& lineage) {
  auto& history = PerProcess<History>();
  const std::lock_guard lock(history.mutex);
  const std::shared_ptr<const int> own = history.world_rank.lock();
  return {session != nullptr ? session->config.digest : 0,
          lineage.inherited.value_or(own ? *own : lineage.by_launcher.value_or(-1)),
          history.namesakes[std::hash<std::string>()(name)]};
}

absl::Status CheckBadgesAgree(std::span<const Badge> badges) {
  const auto other = std::ranges::find_if(
      badges, [&](const Badge& badge) { return badge.digest != badges[0].digest; });
  if (other == badges.end()) return absl::OkStatus();
  std::string_view theirs = other->digest == 0 ? "none" : "another";
  if (badges[0].digest == 0) theirs = "one";
  return absl::InvalidArgumentError(absl::StrCat(
      "rank 0 has ", badges[0].digest == 0 ? "no" : "a", " probe configuration but rank ",
      other - badges.begin(), " has ", theirs,
      "; expected the same SCCL_PROBE_CONFIG on all ranks, whose \"rank\" key says which write"));
}

Watch Watch::Settle(std::span<const Badge> badges, int rank, const std::string& name, bool alone) {
  const int namesakes = std::ranges::max(badges, {}, &Badge::namesakes).namesakes;
  const int world_rank = WorldRankOf(badges, rank);
  Watch watch{.name = namesakes == 0 ? name : absl::StrCat(name, "#", namesakes),
              .position = {rank, static_cast<int>(badges.size())},
              .timeline = &Timeline::Of(world_rank)};
  auto& history = PerProcess<History>();
  const std::lock_guard lock(history.mutex);
  history.namesakes[std::hash<std::string>()(name)] = namesakes + 1;
  const std::shared_ptr<const int> own = history.world_rank.lock();
  watch.world_rank = own && *own == world_rank ? own : std::make_shared<int>(world_rank);
  if (alone && !own) history.world_rank = watch.world_rank;
  return watch;
}

}  // namespace sccl::probe
