// Which of this host's network addresses a rank uses.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sccl/config/settings.h"
#include "sccl/os/address.h"
#include "sccl/topo/cpu_set.h"

namespace sccl {

// One address of a network interface.
struct Interface {
  std::string name;             // Empty for an SCCL_IF_IP that no interface lists.
  Address address;              // With port 0.
  double bytes_per_second = 0;  // 0 if unknown.
  std::string bus_id = {};      // Its device's, as the driver gives it. Empty if it is virtual.
  bool running = true;
};

struct InterfaceHints {
  std::optional<Address> toward = {};  // An address that this rank must reach.
  CpuSet cpus = {};                    // Where it runs.
  int local_index = 0;                 // Its place among the ranks of its host.
};

// The usable addresses, best first, and at least one. That is SCCL_IF_IP alone if it is set.
// Otherwise they pass SCCL_SOCKET_IFNAME and SCCL_SOCKET_FAMILY, are running and are not IPv6
// link-local, and come in this order:
//
// 1. The one that the kernel's route to `toward` uses, unless SCCL_SOCKET_IFNAME lists what to use.
// 2. Ordinary interfaces, then the bridges of containers and virtual machines, then loopback.
// 3. The family of `toward`, or without it IPv4.
// 4. If SCCL_SOCKET_IFNAME lists what to use: the nearest to `cpus`, then as listed. Ranks take
//    turns, by `local_index`, among those that are equally good and near.
// 5. By name.
//
// It sends nothing and sees the calling thread's network namespace. An error lists the interfaces
// that exist and names the setting.
absl::StatusOr<std::vector<Interface>> ChooseInterfaces(const Settings& settings,
                                                        const InterfaceHints& hints);

// Every address of every interface, with its speed and bus id.
absl::StatusOr<std::vector<Interface>> ListInterfaces();

}  // namespace sccl
