// A direct schedule bound to addresses, in the three phases that a kernel runs.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "sccl/alg/schedule.h"
#include "sccl/core/call.h"
#include "sccl/engine/gpu/program.h"

namespace sccl::gpu {

struct Route {
  // Input goes on loan to the `borrowers`.
  static Route Of(const Call& call, const Schedule& schedule, const Layout& layout, int rank,
                  Ranks borrowers);

  // The same for the express kernel, if that can run it.
  std::optional<Brief> Abridge(const Task& task, const Layout& layout, int rank) const;

  absl::InlinedVector<Leg, kMaxRanks> sends;
  Hub hub = {};
  absl::InlinedVector<Leg, kMaxRanks> receives;  // With the local copies.
  uint64_t chunks = 1;                           // Of the longest range.
  uint64_t longest = 0;                          // Its elements.
  bool relays = false;                           // Some of what it receives has been through a hub.
};

}  // namespace sccl::gpu
