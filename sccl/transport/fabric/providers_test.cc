// The transport on the real libfabric's software providers, over loopback.

#include <csignal>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "sccl/transport/conformance.h"
#include "sccl/transport/fabric/fabric.h"
#include "sccl/transport/fabric/library.h"
#include "sccl/transport/fabric/test_pair.h"

namespace sccl::fabric {
namespace {

using testing::HasSubstr;

constexpr int kVerbsModes = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;

Fabric::Options Loopback() {
  return {.allow_software = true, .address = Address::Parse("127.0.0.1")};
}

// libfabric with only one provider, since it reads FI_PROVIDER only once. That provider is made to
// run with `modes`, which it would not ask for.
Library Only(const std::string& provider, int modes = 0) {
  static const Library real = Library::Load().value();
  static std::string only_provider;
  static int forced_modes;
  only_provider = provider;
  forced_modes = modes;
  Library library = real;
  library.getinfo = [](uint32_t version, const char* node, const char* service, uint64_t flags,
                       const fi_info* hints, fi_info** offers) {
    const Info narrowed(real.dupinfo(hints), real.freeinfo);
    narrowed->fabric_attr->prov_name = strdup(only_provider.c_str());
    const int error = real.getinfo(version, node, service, flags, narrowed.get(), offers);
    for (fi_info* offer = *offers; offer != nullptr; offer = offer->next) {
      offer->domain_attr->mr_mode |= forced_modes;
    }
    return error;
  };
  return library;
}

Transport On(const std::string& name, const std::string& provider, int modes = 0) {
  return {name, [=] {
            auto pair = std::make_unique<TestPair>(Only(provider, modes), Loopback(), Loopback());
            EXPECT_EQ(pair->fabrics[0]->provider(), provider);
            return pair;
          }};
}

std::vector<sighandler_t> SignalHandlers() {
  std::vector<sighandler_t> handlers;
  for (int signal = 1; signal < NSIG; ++signal) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    handlers.push_back(action.sa_handler);
  }
  return handlers;
}

// First, so that it is the one to load the library.
TEST(Libfabric, OpensASoftwareProviderOnlyIfAllowed) {
  const std::vector<sighandler_t> handlers = SignalHandlers();
  const auto fabric = Fabric::Open(Loopback());
  EXPECT_EQ(SignalHandlers(), handlers);
  ASSERT_TRUE(fabric.ok()) << fabric.status();
  EXPECT_GT((*fabric)->bytes_per_second(), 0);
  EXPECT_THAT(Fabric::Open({}, Only("tcp")).status().message(), HasSubstr("no hardware provider"));
  EXPECT_THAT(Fabric::Open(Loopback(), Only("shm")).status().message(), HasSubstr("no provider"));
}

TEST(Libfabric, ReportsAPeerThatHasClosed) {
  Fabric::Options options = Loopback();
  options.patience = absl::Milliseconds(200);
  TestPair pair(Only("tcp"), options, options);
  ASSERT_TRUE(pair.end(0).CanSend());
  pair.end(1).Service();
  pair.links[1].reset();
  pair.fabrics[1].reset();

  pair.end(0).Send({}, {}, Link::Hold::kCopy);
  std::vector<absl::Status> failures;
  for (; failures.empty(); failures = pair.TakeFailures()) {
    ASSERT_FALSE(pair.end(0).Delivered());
    absl::SleepFor(absl::Milliseconds(1));
  }
  EXPECT_THAT(failures[0].message(), HasSubstr("an RDMA write from lo failed"));
  EXPECT_FALSE(pair.end(0).CanSend());
}

}  // namespace
}  // namespace sccl::fabric

namespace sccl {

INSTANTIATE_TEST_SUITE_P(
    Libfabric, LinkConformance,
    testing::Values(fabric::On("Tcp", "tcp"),
                    fabric::On("TcpInVerbsModes", "tcp", fabric::kVerbsModes),
                    // rxm cannot be made to pass the other modes down.
                    fabric::On("Rxm", "tcp;ofi_rxm", FI_MR_LOCAL | FI_MR_ALLOCATED),
                    fabric::On("Sockets", "sockets"), fabric::On("Rxd", "udp;ofi_rxd")),
    testing::PrintToStringParamName());

}  // namespace sccl
