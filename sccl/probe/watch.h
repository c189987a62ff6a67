// The probe's part in one rank of one communicator.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "absl/status/status.h"
#include "sccl/config/settings.h"
#include "sccl/core/call.h"
#include "sccl/probe/badge.h"

namespace sccl::probe {

struct Region;
class Timeline;

// `session` may be null.
Badge MakeBadge(const Session* session, const std::string& name, const Lineage& lineage);

// Fails, naming two ranks, unless all have one configuration or none.
absl::Status CheckBadgesAgree(std::span<const Badge> badges);

struct Watch {
  // `alone` says that no other rank of the communicator is in this process, whose later
  // communicators then get the same world rank for as long as this one lives.
  static Watch Settle(std::span<const Badge> badges, int rank, const std::string& name, bool alone);

  std::string name;  // Unlike the communicator's own, it has not been used before.
  Position position;
  Timeline* timeline = nullptr;
  std::shared_ptr<const int> world_rank = nullptr;
  uint64_t id = 0;
  Determinism determinism = Determinism::kTrue;
  bool has_peers = false;  // Whether the checking tasks have a communicator to talk on.

  // For the thread that is using the communicator.
  std::shared_ptr<Region> group = nullptr;
  bool warned = false;
};

}  // namespace sccl::probe
