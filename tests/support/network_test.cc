#include "tests/support/network.h"

#include <ifaddrs.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <set>
#include <thread>

#include "absl/strings/str_cat.h"
#include "sccl/os/clock.h"
#include "tests/support/job.h"

namespace sccl::test {
namespace {

using ::testing::ElementsAre;

struct Connection {
  Fd client;
  Fd server;
};

// The client is invalid if it cannot connect. Leaves the caller on host `from`.
Connection Connect(const Network& network, int from, int to, const Address& address,
                   int milliseconds = 10000) {
  const Address target = address.WithPort(4000);
  network.Enter(to);
  const Fd listener(socket(target.family(), SOCK_STREAM, 0));
  const int on = 1;
  setsockopt(listener.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  if (bind(listener.get(), target.get(), target.length()) != 0) return {};
  listen(listener.get(), 1);
  network.Enter(from);
  Fd client(socket(target.family(), SOCK_STREAM, 0));
  const timeval patience{milliseconds / 1000, milliseconds % 1000 * 1000L};
  setsockopt(client.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
  if (connect(client.get(), target.get(), target.length()) != 0) return {};
  return {std::move(client), Fd(accept(listener.get(), nullptr, nullptr))};
}

Connection Connect(const Network& network, int from, int to) {
  return Connect(network, from, to, Network::AddressOf(to));
}

// The error of the next read; 0 if a byte from `from` arrives.
int Pass(const Fd& from, const Fd& to) {
  char byte = 0;
  send(from.get(), &byte, 1, MSG_NOSIGNAL);
  return recv(to.get(), &byte, 1, 0) == 1 ? 0 : errno;
}

std::vector<std::string> OwnAddresses() {
  ifaddrs* first = nullptr;
  EXPECT_EQ(getifaddrs(&first), 0);
  std::vector<std::string> found;
  for (const ifaddrs* item = first; item != nullptr; item = item->ifa_next) {
    const auto address = item->ifa_addr != nullptr ? Address::Of(*item->ifa_addr) : std::nullopt;
    if (address && !address->is_loopback()) {
      found.push_back(absl::StrCat(item->ifa_name, " ", address->Text()));
    }
  }
  freeifaddrs(first);
  return found;
}

TEST(Network, HostsReachEachOtherInTheirFamiliesOnly) {
  SKIP_WITHOUT_NETWORK();
  const std::vector<std::string> before = OwnAddresses();
  for (const Families families : {Families::kIpv4, Families::kIpv6, Families::kBoth}) {
    Network::Run({.hosts = 3, .families = families}, [families](const Network& network) {
      for (const int family : {AF_INET, AF_INET6}) {
        const bool present = families != (family == AF_INET ? Families::kIpv6 : Families::kIpv4);
        for (int host = 0; host < 3; ++host) {
          const int next = (host + 1) % 3;
          EXPECT_EQ(Connect(network, host, next, Network::AddressOf(next, family)).client.valid(),
                    present);
        }
      }
    });
  }
  EXPECT_EQ(OwnAddresses(), before);
}

TEST(Network, ForkedRanksSeeTheirOwnHost) {
  SKIP_WITHOUT_NETWORK();
  Network::Run({.decoy = true, .backup = true}, [](const Network& network) {
    Job{.join = false}.Run([&](Rank& self) {
      network.Enter(self.rank);
      std::array<char, 64> name{};
      gethostname(name.data(), name.size());
      EXPECT_EQ(name.data(), absl::StrCat("host", self.rank));
      const std::string last = absl::StrCat(self.rank + 1);
      EXPECT_THAT(OwnAddresses(),
                  ElementsAre("aa0 10.9.0." + last, "eth0 10.1.0." + last, "eth1 10.2.0." + last));
    });
    EXPECT_FALSE(Connect(network, 0, 1, *Address::Parse("10.9.0.2"), 100).client.valid());
  });
}

TEST(Network, APulledCableStopsOneLanUntilItIsBack) {
  SKIP_WITHOUT_NETWORK();
  Network::Run({.backup = true}, [](const Network& network) {
    const Connection main = Connect(network, 0, 1);
    const Connection backup = Connect(network, 0, 1, Network::AddressOf(1, AF_INET, Lan::kBackup));
    network.SetLink(1, false);
    ASSERT_EQ(send(main.client.get(), "x", 1, 0), 1);
    pollfd arrival{main.server.get(), POLLIN, 0};
    EXPECT_EQ(poll(&arrival, 1, 100), 0);
    EXPECT_EQ(Pass(backup.client, backup.server), 0);
    network.SetLink(1, true);
    EXPECT_EQ(poll(&arrival, 1, 20000), 1);
  });
}

TEST(Network, ResetsReachBothEndsAndSpareOtherConnections) {
  SKIP_WITHOUT_NETWORK();
  Network::Run({.hosts = 3, .families = Families::kBoth}, [](const Network& network) {
    const Connection others = Connect(network, 1, 2);
    const Connection local = Connect(network, 0, 0);
    const std::array doomed = {Connect(network, 0, 1),
                               Connect(network, 0, 2, Network::AddressOf(2, AF_INET6))};
    EXPECT_EQ(network.ResetAll(0), 2);
    for (const Connection& connection : doomed) {
      EXPECT_EQ(Pass(Fd(), connection.client), ECONNABORTED);
      EXPECT_EQ(Pass(Fd(), connection.server), ECONNRESET);
    }
    EXPECT_EQ(network.ResetOne(0, 1), 0);
    EXPECT_EQ(Pass(others.client, others.server), 0);
    EXPECT_EQ(Pass(local.client, local.server), 0);
  });
}

TEST(Network, SeedsSpreadSingleResetsOverTheConnections) {
  SKIP_WITHOUT_NETWORK();
  Network::Run({}, [](const Network& network) {
    std::array<Connection, 3> connections;
    for (Connection& connection : connections) connection = Connect(network, 0, 1);
    std::set<const Connection*> hit;
    for (int seed = 0; seed < 1000; ++seed) {
      ASSERT_EQ(network.ResetOne(0, seed), 1);
      int broken = 0;
      for (Connection& connection : connections) {
        if (pollfd state{connection.client.get(), 0, 0}; poll(&state, 1, 0) == 0) continue;
        ++broken;
        hit.insert(&connection);
        connection = Connect(network, 0, 1);
      }
      ASSERT_EQ(broken, 1);
    }
    EXPECT_EQ(hit.size(), connections.size());
  });
}

// A slow machine only makes the transfer longer.
TEST(Network, AShapedLinkIsNoFasterThanItsRate) {
  SKIP_WITHOUT_NETWORK();
  Network::Run({.megabits_per_second = 80}, [](const Network& network) {
    const Connection connection = Connect(network, 0, 1);
    const std::string sent(2'000'000, 'x');
    std::string received(sent.size(), '\0');
    const absl::Duration start = Uptime();
    const std::jthread sender([&] { send(connection.client.get(), sent.data(), sent.size(), 0); });
    recv(connection.server.get(), received.data(), received.size(), MSG_WAITALL);
    EXPECT_GT(Uptime() - start, absl::Milliseconds(180));
    EXPECT_TRUE(received == sent);
  });
}

}  // namespace
}  // namespace sccl::test
