#include "tests/support/network.h"

#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "sccl/core/status.h"
#include "tests/support/job.h"
#include "tests/support/network_resets.h"

namespace sccl::test {
namespace {

constexpr int kNamespaces = CLONE_NEWNET | CLONE_NEWUTS;

Fd OwnNamespace(const char* kind) {
  return Fd(open(absl::StrCat("/proc/thread-self/ns/", kind).c_str(), O_RDONLY | O_CLOEXEC));
}

bool WriteFile(const char* path, const std::string& text) {
  return static_cast<bool>(std::ofstream(path) << text << std::flush);
}

// Leaves the machine's network for good. Without the privilege, it takes a user namespace in which
// it is root, since `ip` would lose its rights otherwise.
absl::Status Isolate() {
  if (unshare(kNamespaces) == 0) return absl::OkStatus();
  const std::string user = absl::StrCat("0 ", geteuid(), " 1");
  const std::string group = absl::StrCat("0 ", getegid(), " 1");
  if (unshare(CLONE_NEWUSER | kNamespaces) == 0 && WriteFile("/proc/self/setgroups", "deny") &&
      WriteFile("/proc/self/uid_map", user) && WriteFile("/proc/self/gid_map", group)) {
    return absl::OkStatus();
  }
  return SystemError("this user may not make a network namespace");
}

// Gives `tool`, which is ip or tc, a command on each line, in the network namespace `where`.
absl::Status RunBatch(const Fd& where, const char* tool, const std::string& commands) {
  const Fd input(memfd_create("commands", MFD_CLOEXEC));
  if (pwrite(input.get(), commands.data(), commands.size(), 0) < 0) return SystemError("memfd");
  const std::string paths[] = {absl::StrCat("/usr/sbin/", tool), absl::StrCat("/sbin/", tool),
                               tool};
  const int child = fork();
  if (child == 0) {
    if (setns(where.get(), CLONE_NEWNET) == 0 && dup2(input.get(), STDIN_FILENO) >= 0 &&
        dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO) >= 0) {
      for (const std::string& path : paths) execlp(path.c_str(), tool, "-batch", "-", nullptr);
    }
    _exit(127);
  }
  int status = -1;
  waitpid(child, &status, 0);
  if (status == 0) return absl::OkStatus();
  return absl::UnavailableError(absl::StrCat("`", tool, "` is missing, or failed on:\n", commands));
}

int NumberOf(Lan lan) { return static_cast<int>(lan); }

// The end of the host's cable that is in the bridge.
std::string PortName(int host, Lan lan) { return absl::StrCat("lan", NumberOf(lan), "h", host); }

// The kernel may take a second to act on a new carrier, unless it is asked about the interface.
std::string Settling(const std::string& interface) {
  return absl::StrCat("link show dev ", interface, "\n");
}

// The bucket holds a millisecond of traffic, and at least two of the largest segments.
std::string Shaping(const std::string& interface, int megabits) {
  return absl::StrFormat("qdisc add dev %s root tbf rate %dmbit burst %d latency 50ms\n", interface,
                         megabits, std::max(megabits * 125, 140000));
}

// LAN numbers 0 and 1 are those of Lan.
Address AddressOn(int lan_number, int host, int family) {
  return *Address::Parse(family == AF_INET
                             ? absl::StrFormat("10.%d.0.%d", lan_number + 1, host + 1)
                             : absl::StrFormat("fd00:%x::%x", lan_number + 1, host + 1));
}

std::string BringUp(const std::string& interface, int lan_number, int host, Families families) {
  std::string commands;
  if (families == Families::kIpv4)
    commands = absl::StrCat("link set ", interface, " addrgenmode none\n");
  if (families != Families::kIpv6) {
    absl::StrAppendFormat(&commands, "address add %s/24 dev %s\n",
                          AddressOn(lan_number, host, AF_INET).Text(), interface);
  }
  if (families != Families::kIpv4) {
    absl::StrAppendFormat(&commands, "address add %s/64 dev %s nodad\n",
                          AddressOn(lan_number, host, AF_INET6).Text(), interface);
  }
  return absl::StrCat(commands, "link set ", interface, " up\n");
}

int Reset(const Fd& where, std::optional<uint64_t> seed) {
  const Fd home = OwnNamespace("net");
  const absl::StatusOr<int> count =
      setns(where.get(), CLONE_NEWNET) == 0 ? ResetConnections(seed) : SystemError("setns");
  EXPECT_TRUE(count.ok()) << count.status();
  EXPECT_EQ(setns(home.get(), CLONE_NEWNET), 0);
  return count.value_or(0);
}

}  // namespace

std::string Network::WhyUnavailable() {
  static const std::string& why = *new std::string([]() -> std::string {
    const Fd answer(memfd_create("answer", MFD_CLOEXEC));
    const int child = fork();
    if (child == 0) {
      absl::Status status =
          Network().Build({.hosts = 1, .families = Families::kBoth, .megabits_per_second = 1});
      if (status.ok()) status = CheckResetsWork();
      _exit(pwrite(answer.get(), status.message().data(), status.message().size(), 0) < 0 ? 1 : 0);
    }
    waitpid(child, nullptr, 0);
    std::string text(4096, '\0');
    text.resize(std::max<ssize_t>(read(answer.get(), text.data(), text.size()), 0));
    return text;
  }());
  return why;
}

void Network::Run(const NetworkOptions& options, const std::function<void(const Network&)>& body) {
  std::fflush(nullptr);
  const int child = fork();
  if (child != 0) return ExpectChildPasses(child);
  Network network;
  const absl::Status built = network.Build(options);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  EXPECT_TRUE(built.ok()) << built;
  if (built.ok()) body(network);
  ExitChild();
}

absl::Status Network::Build(const NetworkOptions& options) {
  if (options.hosts < 1 || options.hosts > 250) {
    return absl::InvalidArgumentError("a network has 1 to 250 hosts");
  }
  SCCL_RETURN_IF_ERROR(Isolate());
  switch_ = OwnNamespace("net");
  const Fd own_name = OwnNamespace("uts");
  std::vector<Lan> lans = {Lan::kMain};
  if (options.backup) lans.push_back(Lan::kBackup);
  std::string bridges = "link set lo up\n";
  for (const Lan lan : lans) {
    absl::StrAppendFormat(&bridges, "link add lan%d up type bridge mcast_snooping 0\n",
                          NumberOf(lan));
  }
  std::string port_shaping;
  for (int host = 0; host < options.hosts; ++host) {
    const std::string name = absl::StrCat("host", host);
    if (unshare(kNamespaces) != 0 || sethostname(name.data(), name.size()) != 0) {
      return SystemError("cannot make a host");
    }
    const Fd& here = hosts_.emplace_back(OwnNamespace("net"), OwnNamespace("uts")).network;
    if (setns(switch_.get(), CLONE_NEWNET) != 0 || setns(own_name.get(), CLONE_NEWUTS) != 0) {
      return SystemError("setns");
    }
    std::string commands = "link set lo up\n";
    if (options.decoy) {
      constexpr int kDecoyLan = 8;
      absl::StrAppend(
          &commands,
          "link add aa0 type veth peer name aa1\nlink set aa1 addrgenmode none\nlink set aa1 up\n",
          BringUp("aa0", kDecoyLan, host, options.families));
    }
    std::string shaping;
    for (const Lan lan : lans) {
      const std::string interface = InterfaceName(lan);
      const std::string port = PortName(host, lan);
      absl::StrAppendFormat(&commands, "link add %s type veth peer name %s netns %d\n%s", interface,
                            port, getpid(),
                            BringUp(interface, NumberOf(lan), host, options.families));
      absl::StrAppendFormat(&bridges, "link set %s master lan%d up\n", port, NumberOf(lan));
      bridges += Settling(port);
      shaping += Shaping(interface, options.megabits_per_second);
      port_shaping += Shaping(port, options.megabits_per_second);
    }
    SCCL_RETURN_IF_ERROR(RunBatch(here, "ip", commands));
    if (options.megabits_per_second > 0) SCCL_RETURN_IF_ERROR(RunBatch(here, "tc", shaping));
  }
  SCCL_RETURN_IF_ERROR(RunBatch(switch_, "ip", bridges));
  std::string settling;
  for (const Lan lan : lans) settling += Settling(InterfaceName(lan));
  for (const Host& host : hosts_) SCCL_RETURN_IF_ERROR(RunBatch(host.network, "ip", settling));
  return options.megabits_per_second > 0 ? RunBatch(switch_, "tc", port_shaping) : absl::OkStatus();
}

std::string Network::InterfaceName(Lan lan) { return absl::StrCat("eth", NumberOf(lan)); }

Address Network::AddressOf(int host, int family, Lan lan) {
  return AddressOn(NumberOf(lan), host, family);
}

void Network::Enter(int host) const {
  ASSERT_EQ(setns(hosts_.at(host).network.get(), CLONE_NEWNET), 0);
  ASSERT_EQ(setns(hosts_.at(host).name.get(), CLONE_NEWUTS), 0);
}

void Network::SetLink(int host, bool up, Lan lan) const {
  const std::string port = PortName(host, lan);
  absl::Status status = RunBatch(
      switch_, "ip", absl::StrCat("link set ", port, up ? " up\n" : " down\n", Settling(port)));
  status.Update(RunBatch(hosts_.at(host).network, "ip", Settling(InterfaceName(lan))));
  EXPECT_TRUE(status.ok()) << status;
}

int Network::ResetAll(int host) const { return Reset(hosts_.at(host).network, std::nullopt); }

int Network::ResetOne(int host, uint64_t seed) const {
  return Reset(hosts_.at(host).network, seed);
}

}  // namespace sccl::test
