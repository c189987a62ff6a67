// Runs a test's body on ranks that are spread over the hosts of a test network.
#pragma once

#include <cstdlib>
#include <functional>
#include <string>
#include <vector>

#include "tests/support/job.h"
#include "tests/support/network.h"
#include "tests/support/scenario.h"

namespace sccl::test {

// Host 0's first address, and a port that is free there.
inline constexpr char kMeetOnHost0[] = "SCCL_COMM_ID=10.1.0.1:4700";

struct ClusterJob {
  using Body = std::function<void(Rank&, const Network&)>;

  // Each host gets the same number of consecutive ranks. Their id is zeros, and their SCCL_TOKEN is
  // set.
  void Run(const Body& body) const {
    Network::Run(network, [&](const Network& net) {
      setenv("SCCL_TOKEN", "a secret of this test", /*replace=*/1);
      const Job job{.ranks = network.hosts * ranks_per_host,
                    .settings = settings,
                    .join = false,
                    .killed = killed};
      job.Run([&](Rank& self) {
        net.Enter(self.rank / ranks_per_host);
        self.id = {};
        if (join) {
          ASSERT_SCCL(self.Join(&self.comm));
        }
        body(self, net);
      });
    });
  }

  NetworkOptions network = {};
  int ranks_per_host = 1;
  std::vector<std::string> settings = {kMeetOnHost0};
  bool join = true;
  std::vector<int> killed = {};
};

// Checks one all-reduce of `count` integers on `comm`.
inline void ExpectAllReduceWorks(scclComm_t comm, size_t count = 1000) {
  int rank = 0;
  int size = 0;
  ASSERT_SCCL(scclCommUserRank(comm, &rank));
  ASSERT_SCCL(scclCommCount(comm, &size));
  const Trial trial({.ranks = size, .type = scclInt32, .output_type = scclInt32, .count = count},
                    {}, rank, comm);
  ASSERT_SCCL(trial.Launch(nullptr));
  trial.Check();
}

inline std::string TransportTo(scclComm_t comm, int peer) {
  scclPeerInfo_t info{};
  return scclCommGetPeerInfo(comm, peer, &info) == scclSuccess ? info.transport : "";
}

}  // namespace sccl::test
