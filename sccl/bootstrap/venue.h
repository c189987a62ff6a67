// Where the ranks of a new communicator meet if they are not on rank 0's host.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sccl/bootstrap/admission/door.h"
#include "sccl/bootstrap/admission/secret.h"
#include "sccl/config/settings.h"
#include "sccl/os/address.h"

namespace sccl {

struct Venue {
  Secret secret;
  std::string door;    // Tells this meeting from others that rank 0's process may host.
  std::string advice;  // For an error: the setting that would change how ranks meet.
  // The job may well have one host: the network is tried only if local sockets take a while, and
  // trouble with it is no reason to give up.
  bool tentative = false;

  // Rank 0: starts to listen where the others will look.
  std::function<absl::StatusOr<Listeners>()> open;
  // Rank 0: everyone has come. May be null.
  std::function<void()> close;
  // The others: where rank 0 listens. After an error they ask again.
  std::function<absl::StatusOr<std::vector<Address>>()> locate;
};

// Up to `most` addresses that other hosts might know this one by, best first.
absl::StatusOr<std::vector<Address>> PublicAddresses(
    const Settings& settings, size_t most, const std::optional<Address>& toward = std::nullopt);

// Listens on those of them that it can.
absl::StatusOr<Listeners> ListenWidely(const Settings& settings, size_t most,
                                       const std::optional<Address>& toward = std::nullopt);

// Addresses with ports, as one text and back. What is not an address is left out.
std::string JoinAddresses(const std::vector<Address>& addresses);
std::vector<Address> SplitAddresses(std::string_view text);

}  // namespace sccl
