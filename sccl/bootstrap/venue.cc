#include "sccl/bootstrap/venue.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "sccl/core/status.h"
#include "sccl/topo/interfaces.h"

namespace sccl {

absl::StatusOr<std::vector<Address>> PublicAddresses(const Settings& settings, size_t most,
                                                     const std::optional<Address>& toward) {
  SCCL_ASSIGN_OR_RETURN(const std::vector<Interface> interfaces,
                        ChooseInterfaces(settings, {.toward = toward}));
  std::vector<Address> addresses;
  for (const Interface& interface : interfaces) {
    // Another host would take a loopback address for its own.
    if (addresses.size() < most && (addresses.empty() || !interface.address.is_loopback())) {
      addresses.push_back(interface.address);
    }
  }
  return addresses;
}

absl::StatusOr<Listeners> ListenWidely(const Settings& settings, size_t most,
                                       const std::optional<Address>& toward) {
  SCCL_ASSIGN_OR_RETURN(const std::vector<Address> addresses,
                        PublicAddresses(settings, most, toward));
  Listeners listeners;
  absl::Status first_error;
  for (const Address& address : addresses) {
    absl::StatusOr<std::shared_ptr<Listener>> listener = Listener::Open(address, settings.ports);
    first_error.Update(listener.status());
    if (listener.ok()) listeners.push_back(*std::move(listener));
  }
  if (listeners.empty()) return absl::UnavailableError(first_error.message());
  return listeners;
}

std::string JoinAddresses(const std::vector<Address>& addresses) {
  return absl::StrJoin(addresses, " ",
                       [](std::string* out, const Address& address) { *out += address.Text(); });
}

std::vector<Address> SplitAddresses(std::string_view text) {
  std::vector<Address> addresses;
  for (const std::string_view word : absl::StrSplit(text, ' ')) {
    if (const std::optional<Address> address = Address::Parse(word)) addresses.push_back(*address);
  }
  return addresses;
}

}  // namespace sccl
