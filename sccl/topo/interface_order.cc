#include "sccl/topo/interface_order.h"

#include <algorithm>
#include <map>
#include <string_view>
#include <tuple>
#include <utility>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace sccl::topo_internal {
namespace {

enum class Tier { kRouted, kOrdinary, kVirtualBridge, kLoopback };

struct Candidate {
  // Ranks take turns among candidates that are equal in this.
  auto merit() const { return std::tuple(tier, other_family, distance, place_in_interface); }
  auto order() const { return std::tuple(merit(), place_in_filter, std::string_view(entry->name)); }

  const Interface* entry;
  Tier tier;
  bool other_family;
  int place_in_interface;
  size_t place_in_filter;
  int distance = 0;
};

// By name, since a host's main interface may be a bridge too, such as br0.
bool IsVirtualBridge(std::string_view name) {
  static constexpr std::string_view kPrefixes[] = {
      "br-", "cali",   "cilium", "cni",     "docker", "flannel", "kube-",       "lxc",
      "lxd", "podman", "tunl",   "vboxnet", "virbr",  "vmnet",   "vxlan.calico"};
  return std::ranges::any_of(kPrefixes, [&](auto prefix) { return name.starts_with(prefix); });
}

Tier TierOf(const Interface& entry) {
  // What else sits on lo, such as a load balancer's address, is shared by many hosts.
  if (entry.address.is_loopback() || entry.name == "lo") return Tier::kLoopback;
  return IsVirtualBridge(entry.name) ? Tier::kVirtualBridge : Tier::kOrdinary;
}

bool IsLinkLocal(const Address& address) {
  return address.family() == AF_INET6 &&
         IN6_IS_ADDR_LINKLOCAL(&reinterpret_cast<const sockaddr_in6*>(address.get())->sin6_addr);
}

absl::Status NoneUsable(std::span<const Interface> all, const Settings& settings) {
  std::vector<std::string> limits;
  if (!settings.interfaces.names.empty()) {
    limits.push_back(absl::StrCat("SCCL_SOCKET_IFNAME=", settings.interfaces.Text()));
  }
  if (settings.socket_family != AF_UNSPEC) {
    limits.push_back(
        absl::StrCat("SCCL_SOCKET_FAMILY=AF_INET", settings.socket_family == AF_INET6 ? "6" : ""));
  }
  if (limits.empty()) {
    return absl::UnavailableError(
        absl::StrCat("no running network interface has a usable address: ", ExistingInterfaces(all),
                     "; bring one up, or set SCCL_IF_IP"));
  }
  return absl::InvalidArgumentError(
      absl::StrCat("no running network interface has an address that passes ",
                   absl::StrJoin(limits, " and "), ": ", ExistingInterfaces(all)));
}

}  // namespace

absl::StatusOr<std::vector<Interface>> OrderInterfaces(
    std::span<const Interface> all, const Settings& settings, const InterfaceHints& hints,
    const std::optional<Address>& routed, absl::FunctionRef<int(const Interface&)> distance) {
  const bool listed = !settings.interfaces.names.empty() && !settings.interfaces.excludes;
  const int best_family = hints.toward ? hints.toward->family() : AF_INET;
  std::vector<Candidate> candidates;
  std::map<std::pair<std::string_view, int>, int> addresses_seen;
  for (const Interface& entry : all) {
    const int family = entry.address.family();
    const std::optional<size_t> place = settings.interfaces.PlaceOf(entry.name);
    if (!place || !entry.running || IsLinkLocal(entry.address) ||
        (settings.socket_family != AF_UNSPEC && family != settings.socket_family)) {
      continue;
    }
    candidates.push_back({&entry,
                          !listed && entry.address == routed ? Tier::kRouted : TierOf(entry),
                          family != best_family, addresses_seen[{entry.name, family}]++, *place});
  }
  if (candidates.empty()) return NoneUsable(all, settings);

  const bool spread = listed && std::ranges::any_of(candidates, [&](const Candidate& candidate) {
                        return candidate.entry->name != candidates[0].entry->name;
                      });
  if (spread) {
    for (Candidate& candidate : candidates) candidate.distance = distance(*candidate.entry);
  }
  std::ranges::sort(candidates, {}, &Candidate::order);
  if (spread) {
    const auto best =
        std::ranges::equal_range(candidates, candidates[0].merit(), {}, &Candidate::merit);
    std::ranges::rotate(best, best.begin() + static_cast<size_t>(hints.local_index) % best.size());
  }
  std::vector<Interface> chosen;
  chosen.reserve(candidates.size());
  for (const Candidate& candidate : candidates) chosen.push_back(*candidate.entry);
  return chosen;
}

std::string ExistingInterfaces(std::span<const Interface> all) {
  if (all.empty()) return "no interface of this host has an address";
  return "this host has " + absl::StrJoin(all, ", ", [](std::string* text, const Interface& entry) {
           absl::StrAppend(text, absl::CHexEscape(entry.name), " ", entry.address.Text(),
                           entry.running ? "" : " (down)",
                           IsLinkLocal(entry.address) ? " (link-local)" : "");
         });
}

}  // namespace sccl::topo_internal
