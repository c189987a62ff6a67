#include "sccl/topo/interfaces.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <map>
#include <random>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "sccl/topo/interface_order.h"

namespace sccl {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

Address At(std::string_view text) { return Address::Parse(text).value(); }

Settings Filter(std::vector<std::string> names, bool exact = false, bool excludes = false) {
  Settings settings;
  settings.interfaces = {std::move(names), exact, excludes};
  return settings;
}

// The addresses in order, or the error.
std::string Text(const absl::StatusOr<std::vector<Interface>>& chosen) {
  if (!chosen.ok()) return std::string(chosen.status().message());
  return absl::StrJoin(*chosen, " ", [](std::string* text, const Interface& entry) {
    *text += entry.address.Text();
  });
}

// On an imagined host, whose ib2 and ib3 are far from the rank.
std::string Order(const Settings& settings, const InterfaceHints& hints = {},
                  std::optional<Address> routed = {}) {
  const std::vector<Interface> all = {
      {"lo", At("127.0.0.1")},   {"docker0", At("172.17.0.1")},
      {"ib3", At("10.3.0.1")},   {"ib1", At("10.1.0.1")},
      {"ib0", At("10.0.0.1")},   {"ib2", At("10.2.0.1")},
      {"eth0", At("192.0.2.1")}, {.name = "eth1", .address = At("192.0.2.9"), .running = false},
      {"lo", At("::1")},         {"eth0", At("fd00::1")},
      {"eth0", At("fe80::1")}};
  const auto distance = [](const Interface& entry) { return entry.name >= "ib2" ? 2 : 0; };
  return Text(topo_internal::OrderInterfaces(all, settings, hints, routed, distance));
}

TEST(OrderInterfaces, OrdinaryThenBridgesThenLoopback) {
  EXPECT_EQ(Order({}, {.local_index = 1}),
            "192.0.2.1 10.0.0.1 10.1.0.1 10.2.0.1 10.3.0.1 fd00::1 172.17.0.1 127.0.0.1 ::1");
}

TEST(OrderInterfaces, TheRouteComesFirstUnlessTheUserListsInterfaces) {
  const InterfaceHints hints{.toward = At("172.17.0.2")};
  const Address routed = At("172.17.0.1");
  EXPECT_TRUE(Order({}, hints, routed).starts_with("172.17.0.1 192.0.2.1 "));
  EXPECT_EQ(Order(Filter({"ib", "lo"}, false, true), hints, routed),
            "172.17.0.1 192.0.2.1 fd00::1");
  EXPECT_EQ(Order(Filter({"docker", "ib", "lo"}, false, true), hints, routed), "192.0.2.1 fd00::1");
  EXPECT_EQ(Order(Filter({"docker", "ib0"}), hints, routed), "10.0.0.1 172.17.0.1");
  EXPECT_EQ(Order(Filter({"eth"}), {.toward = At("fd00::2")}), "fd00::1 192.0.2.1");
}

TEST(OrderInterfaces, RanksTakeTurnsAmongTheNearestListed) {
  EXPECT_EQ(Order(Filter({"ib"}), {.local_index = 2}), "10.0.0.1 10.1.0.1 10.2.0.1 10.3.0.1");
  EXPECT_EQ(Order(Filter({"ib"}), {.local_index = 3}), "10.1.0.1 10.0.0.1 10.2.0.1 10.3.0.1");
  EXPECT_EQ(Order(Filter({"ib3", "ib2", "ib1"}, true)), "10.1.0.1 10.3.0.1 10.2.0.1");
}

TEST(OrderInterfaces, ErrorsNameTheSettingsAndListWhatExists) {
  EXPECT_THAT(Order(Filter({"eth", "eth1"}, true)),
              AllOf(HasSubstr("SCCL_SOCKET_IFNAME==eth,eth1"), HasSubstr("eth1 192.0.2.9 (down)"),
                    HasSubstr("ib0 10.0.0.1")));
  Settings settings = Filter({"ib"});
  settings.socket_family = AF_INET6;
  EXPECT_THAT(Order(settings), HasSubstr("SCCL_SOCKET_IFNAME=ib and SCCL_SOCKET_FAMILY=AF_INET6"));
  settings.interfaces = {};
  EXPECT_EQ(Order(settings), "fd00::1 ::1");
}

TEST(OrderInterfacesProperty, RanksShareTheNearestInterfacesEvenly) {
  std::mt19937 random(1);
  for (int round = 0; round < 300; ++round) {
    std::vector<Interface> all;
    std::map<std::string, int> distances;
    for (size_t i = 0, count = 1 + random() % 12; i < count; ++i) {
      all.push_back({absl::StrCat("ib", random() % 8), At(absl::StrCat("10.0.0.", i))});
      distances[all.back().name] = static_cast<int>(random() % 3);
    }
    int least = 3;
    for (const auto& [name, distance] : distances) least = std::min(least, distance);
    std::map<std::string, int> expected, ranks_on;
    for (const auto& [name, distance] : distances) {
      if (distance == least) expected[name] = 3;
    }
    for (int rank = 0; rank < 3 * std::ssize(expected); ++rank) {
      const auto chosen = topo_internal::OrderInterfaces(
          all, Filter({"ib"}), {.local_index = rank}, {},
          [&](const Interface& entry) { return distances[entry.name]; });
      ASSERT_EQ(chosen.value().size(), all.size());
      ++ranks_on[chosen->front().name];
    }
    ASSERT_EQ(ranks_on, expected);
  }
}

TEST(ChooseInterfaces, TakesAnyAddressThatCanBeBound) {
  Settings settings = Filter({"nothing"});
  settings.interface_address = At("127.0.1.2");
  settings.link_bytes_per_second = 1e8;
  const std::vector<Interface> chosen = ChooseInterfaces(settings, {}).value();
  EXPECT_EQ(Text(chosen), "127.0.1.2");
  EXPECT_EQ(chosen[0].name, "lo");
  EXPECT_EQ(chosen[0].bytes_per_second, 1e8);
}

TEST(ChooseInterfaces, FollowsTheRouteToLoopback) {
  EXPECT_EQ(ChooseInterfaces({}, {.toward = At("127.0.0.1:80")}).value()[0].address,
            At("127.0.0.1"));
}

// NOLINTNEXTLINE(bugprone-command-processor): a namespace is set up by a shell script.
bool Succeeds(const std::string& script) { return std::system(script.c_str()) == 0; }

// Run by the next test, inside its namespace.
TEST(ChooseInterfaces, DISABLED_InsideANamespace) {
  EXPECT_EQ(Text(ChooseInterfaces({}, {})), "10.1.0.1 10.2.0.1");
  const Interface routed = ChooseInterfaces({}, {.toward = At("10.2.0.7")}).value()[0];
  EXPECT_EQ(routed.name, "b");
  EXPECT_EQ(routed.bytes_per_second, 10e9 / 8);  // What the veth driver always reports.
  EXPECT_EQ(Text(ChooseInterfaces({}, {.toward = At("10.9.0.1")})), "10.1.0.1 10.2.0.1");
  Settings settings;
  settings.interface_address = At("10.2.0.7");
  EXPECT_THAT(Text(ChooseInterfaces(settings, {})),
              AllOf(HasSubstr("SCCL_IF_IP=10.2.0.7"), HasSubstr("b 10.2.0.1"),
                    HasSubstr("c 10.3.0.1 (down)")));
}

TEST(ChooseInterfaces, SeesItsOwnNamespace) {
  if (!Succeeds("unshare -rn ip link add name a type veth peer name b")) {
    GTEST_SKIP() << "cannot make a network namespace with veth devices";
  }
  const std::string script = absl::StrCat(
      "unshare -rn sh -ec '"
      "ip link add name a type veth peer name b; ip link add name c type veth peer name d;"
      "ip addr add 10.1.0.1/24 dev a; ip addr add 10.2.0.1/24 dev b; ip addr add 10.3.0.1/24 dev c;"
      "ip link set dev a up; ip link set dev b up; ip link set dev c up;"
      "exec \"$0\" --gtest_also_run_disabled_tests --gtest_filter=*InsideANamespace' "
      "\"$(readlink /proc/",
      getpid(), "/exe)\"");
  EXPECT_TRUE(Succeeds(script));
}

}  // namespace
}  // namespace sccl
