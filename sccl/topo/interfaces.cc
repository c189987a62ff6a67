#include "sccl/topo/interfaces.h"

#include <ifaddrs.h>
#include <linux/ethtool.h>
#include <linux/if.h>
#include <linux/sockios.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>

#include "absl/strings/str_cat.h"
#include "sccl/core/status.h"
#include "sccl/os/fd.h"
#include "sccl/topo/interface_order.h"
#include "sccl/topo/pci.h"

namespace sccl {
namespace {

Fd DatagramSocket(int family) { return Fd(socket(family, SOCK_DGRAM | SOCK_CLOEXEC, 0)); }

// Asks drivers by ioctl, since /sys may show another network namespace than ours.
class Drivers {
 public:
  std::string BusId(const std::string& name) const {
    ethtool_drvinfo info{};
    info.cmd = ETHTOOL_GDRVINFO;
    if (!Ask(name, &info)) return "";
    const std::string id(info.bus_info, strnlen(info.bus_info, sizeof(info.bus_info)));
    return id.find(':') != id.npos ? id : "";  // Virtual ones say "N/A", "tun" or nothing.
  }

  double BytesPerSecond(const std::string& name) const {
    ethtool_cmd link{};
    link.cmd = ETHTOOL_GSET;
    if (!Ask(name, &link)) return 0;
    const uint32_t megabits = ethtool_cmd_speed(&link);
    // Old drivers say "unknown" in 16 bits.
    return megabits == UINT32_MAX || megabits == UINT16_MAX ? 0 : megabits * 1e6 / 8;
  }

 private:
  bool Ask(const std::string& name, void* command) const {
    ifreq request{};
    name.copy(request.ifr_name, sizeof(request.ifr_name) - 1);
    request.ifr_data = command;
    return ioctl(socket_.get(), SIOCETHTOOL, &request) == 0;
  }

  Fd socket_ = DatagramSocket(AF_INET);
};

void AddDetails(std::vector<Interface>& interfaces) {
  const Drivers drivers;
  for (Interface& entry : interfaces) {
    entry.bytes_per_second = drivers.BytesPerSecond(entry.name);
    entry.bus_id = drivers.BusId(entry.name);
  }
}

absl::StatusOr<std::vector<Interface>> ListAddresses() {
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return SystemError("cannot list the network interfaces");
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(first, freeifaddrs);
  std::vector<Interface> all;
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr == nullptr) continue;
    const std::optional<Address> address = Address::Of(*entry->ifa_addr);
    // IFF_RUNNING may follow the carrier, IFF_LOWER_UP, by a second.
    const bool running =
        (entry->ifa_flags & IFF_UP) != 0 && (entry->ifa_flags & (IFF_RUNNING | IFF_LOWER_UP)) != 0;
    if (address) all.push_back({.name = entry->ifa_name, .address = *address, .running = running});
  }
  return all;
}

// Connecting a datagram socket looks the route up and sends nothing.
std::optional<Address> SourceOfRoute(const Address& toward) {
  constexpr uint16_t kAnyPort = 9;
  const Address target = toward.port() != 0 ? toward : toward.WithPort(kAnyPort);
  const Fd probe = DatagramSocket(target.family());
  sockaddr_storage storage{};
  auto* const source = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof(storage);
  if (connect(probe.get(), target.get(), target.length()) != 0 ||
      getsockname(probe.get(), source, &length) != 0) {
    return std::nullopt;
  }
  const std::optional<Address> address = Address::Of(*source);
  return address ? std::optional(address->WithPort(0)) : std::nullopt;
}

// More addresses can be bound than are listed, such as all of 127.0.0.0/8.
absl::StatusOr<std::vector<Interface>> OnlyAddress(const Address& address,
                                                   std::span<const Interface> all) {
  const Fd probe = DatagramSocket(address.family());
  if (!probe.valid() || bind(probe.get(), address.get(), address.length()) != 0) {
    const absl::Status cause = SystemError("cannot be used");
    return absl::InvalidArgumentError(absl::StrCat("SCCL_IF_IP=", address.Text(), " ",
                                                   cause.message(), "; ",
                                                   topo_internal::ExistingInterfaces(all)));
  }
  const auto owner = std::ranges::find_if(all, [&](const Interface& entry) {
    return address.is_loopback() ? entry.address.is_loopback() : entry.address == address;
  });
  return std::vector<Interface>{{owner != all.end() ? owner->name : "", address}};
}

absl::StatusOr<std::vector<Interface>> Choose(const Settings& settings,
                                              const InterfaceHints& hints) {
  SCCL_ASSIGN_OR_RETURN(const std::vector<Interface> all, ListAddresses());
  if (settings.interface_address) return OnlyAddress(*settings.interface_address, all);
  return topo_internal::OrderInterfaces(
      all, settings, hints, hints.toward ? SourceOfRoute(*hints.toward) : std::nullopt,
      [&](const Interface& entry) {
        return DistanceToPci(Drivers().BusId(entry.name), hints.cpus);
      });
}

}  // namespace

absl::StatusOr<std::vector<Interface>> ChooseInterfaces(const Settings& settings,
                                                        const InterfaceHints& hints) {
  SCCL_ASSIGN_OR_RETURN(std::vector<Interface> chosen, Choose(settings, hints));
  AddDetails(chosen);
  if (settings.link_bytes_per_second != 0) {
    for (Interface& entry : chosen) entry.bytes_per_second = settings.link_bytes_per_second;
  }
  return chosen;
}

absl::StatusOr<std::vector<Interface>> ListInterfaces() {
  SCCL_ASSIGN_OR_RETURN(std::vector<Interface> all, ListAddresses());
  AddDetails(all);
  return all;
}

}  // namespace sccl
