// The stages of creation that only ranks who share no memory go through.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "sccl/bootstrap/rendezvous.h"
#include "sccl/comm/blueprint.h"
#include "sccl/comm/geography.h"
#include "sccl/comm/member.h"
#include "sccl/os/private_fd.h"
#include "sccl/transport/network.h"

namespace sccl {

// Lets the ranks of this host find out that they can reach the member with this key.
absl::StatusOr<Socket> RaiseFlag(uint64_t key);

struct Outreach {
  Geography geography;
  Network::Options network;  // Blank unless the geography needs one.
};

// All ranks call this together, with their flags raised.
absl::StatusOr<Outreach> ReachOut(const Blueprint& blueprint, std::span<const Member> members,
                                  Rendezvous& rendezvous);

}  // namespace sccl
