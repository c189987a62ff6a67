// A cluster on one machine: each host is a network namespace, and a bridge joins them.
//
//   SKIP_WITHOUT_NETWORK();
//   Network::Run({.hosts = 4}, [](const Network& network) {
//     Job{.ranks = 8, .join = false}.Run([&](Rank& self) {
//       network.Enter(self.rank / 2);
//       ...
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "gtest/gtest.h"
#include "sccl/os/address.h"
#include "sccl/os/fd.h"

namespace sccl::test {

enum class Families { kIpv4, kIpv6, kBoth };

// Each is a network of its own, with one interface on every host.
enum class Lan { kMain, kBackup };

struct NetworkOptions {
  int hosts = 2;  // At most 250.
  Families families = Families::kIpv4;
  // Adds "aa0", which is up and is listed before the LANs, but reaches no other host.
  bool decoy = false;
  bool backup = false;  // Adds Lan::kBackup.
  // Limits what each host sends on each LAN, and what it receives. 0 is no limit.
  int megabits_per_second = 0;
};

// Any method may be called from any process that was forked inside Run, on any host or none. One
// that cannot do its job fails the test.
class Network {
 public:
  // Why Run cannot work on this machine; empty if it can.
  static std::string WhyUnavailable();

  // Runs `body` in a child process, and fails the test if an expectation fails there. The child is
  // on no host, and cannot reach the machine's own network. Nothing outlives it and its children.
  static void Run(const NetworkOptions& options, const std::function<void(const Network&)>& body);

  // "eth0" or "eth1".
  static std::string InterfaceName(Lan lan = Lan::kMain);
  // Host 0 has 10.1.0.1 and fd00:1::1 on the main LAN, and 10.2.0.1 and fd00:2::1 on the backup.
  static Address AddressOf(int host, int family = AF_INET, Lan lan = Lan::kMain);

  // Moves the calling thread, and those that it then starts, to `host`, and names it "host0" and so
  // on. No resolver knows these names. Abstract Unix sockets do not reach between hosts.
  void Enter(int host) const;

  // Pulls or replaces the host's cable. Its interface keeps its addresses.
  void SetLink(int host, bool up, Lan lan = Lan::kMain) const;

  // Abort established TCP connections between `host` and other hosts, and return how many. This end
  // sees ECONNABORTED, and the other a reset. ResetOne picks by `seed`.
  int ResetAll(int host) const;
  int ResetOne(int host, uint64_t seed) const;

 private:
  struct Host {
    Fd network;
    Fd name;
  };

  Network() = default;
  absl::Status Build(const NetworkOptions& options);

  Fd switch_;  // The namespace of the bridges.
  std::vector<Host> hosts_;
};

}  // namespace sccl::test

// Must precede a test's Network::Run.
#define SKIP_WITHOUT_NETWORK()                                                       \
  if (const std::string why = ::sccl::test::Network::WhyUnavailable(); !why.empty()) \
  GTEST_SKIP() << why
