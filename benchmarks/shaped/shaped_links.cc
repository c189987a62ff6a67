// Times a large all-reduce between hosts whose links are shaped, beside a plain two-way TCP stream.
// It needs the tests' network of namespaces, and so has the form of a test.

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

#include "absl/flags/flag.h"
#include "sccl/os/fd.h"
#include "tests/support/cluster_job.h"

ABSL_FLAG(std::vector<std::string>, hosts, std::vector<std::string>({"4", "6"}), "Host counts.");
ABSL_FLAG(int, host_ranks, 1, "Ranks on each host.");
ABSL_FLAG(int, megabits, 1000, "What each host sends, and receives, a second.");
ABSL_FLAG(size_t, bytes, 32000000, "The size of the vector.");
ABSL_FLAG(int, rounds, 3, "Timings of each; the median is shown.");
ABSL_FLAG(bool, bfloat16, false, "Reduce bfloat16 instead of float32.");
ABSL_FLAG(std::vector<std::string>, algorithms,
          std::vector<std::string>({"auto", "ring", "fullmesh", "pairwise", "H-D_R", "NHR",
                                    "NHR_V1", "NB", "tree"}),
          "Requests, as in SCCL_ALGO.");

namespace sccl::test {
namespace {

// The slowest rank's time.
template <class Work>
double Time(const Rank& self, Work work) {
  EXPECT_SCCL(scclBarrier(self.comm, nullptr));
  const auto start = std::chrono::steady_clock::now();
  work();
  double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  EXPECT_SCCL(scclAllReduce(&seconds, &seconds, 1, scclFloat64, scclMax, self.comm, nullptr));
  return seconds;
}

// Between the first ranks of hosts 0 and 1; invalid on other ranks.
Fd ConnectPlainly(const Rank& self, int host_ranks) {
  const Address address = Network::AddressOf(0).WithPort(4800);
  Fd own(socket(AF_INET, SOCK_STREAM, 0));
  if (self.rank == 0) {
    EXPECT_EQ(bind(own.get(), address.get(), address.length()) | listen(own.get(), 1), 0);
  }
  self.Meet();
  if (self.rank == 0) return Fd(accept(own.get(), nullptr, nullptr));
  return self.rank == host_ranks && connect(own.get(), address.get(), address.length()) == 0
             ? std::move(own)
             : Fd();
}

void StreamBothWays(const Fd& stream, const Bytes& out, Bytes& in) {
  if (!stream.valid()) return;
  const std::jthread sender(
      [&] { EXPECT_EQ(send(stream.get(), out.data(), out.size(), 0), out.size()); });
  EXPECT_EQ(recv(stream.get(), in.data(), in.size(), MSG_WAITALL), in.size());
}

double Median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

void Compare(Rank& self, int hosts) {
  const size_t bytes = absl::GetFlag(FLAGS_bytes);
  const scclDataType_t type = absl::GetFlag(FLAGS_bfloat16) ? scclBfloat16 : scclFloat32;
  const std::vector<std::string> requests = absl::GetFlag(FLAGS_algorithms);
  // The least that any all-reduce must put through each host's port, each way.
  const Bytes out(2 * bytes * (hosts - 1) / hosts);
  Bytes in(out.size());
  const Fd stream = ConnectPlainly(self, self.size / hosts);

  std::vector<double> plain;
  std::vector<std::vector<double>> seconds(requests.size());
  std::vector<std::string> names(requests.size());
  for (int round = 0; round < absl::GetFlag(FLAGS_rounds); ++round) {
    plain.push_back(Time(self, [&] { StreamBothWays(stream, out, in); }));
    for (size_t i = 0; i < requests.size(); ++i) {
      const Trial trial({.ranks = self.size,
                         .type = type,
                         .output_type = type,
                         .count = bytes / BytesOf(type),
                         .algorithm = requests[i].c_str(),
                         .exact = true},
                        {}, self.rank, self.comm);
      const char* name = "";
      ASSERT_SCCL(scclCallGetAlgorithm(&trial.call(), self.comm, &name));
      names[i] = name;
      seconds[i].push_back(Time(self, [&] { EXPECT_SCCL(trial.Launch(nullptr)); }));
      trial.Check();
    }
  }
  if (self.rank != 0) return;
  std::printf("%d hosts: a plain two-way stream carries %.0f Mb/s each way\n", hosts,
              8e-6 * static_cast<double>(out.size()) / Median(plain));
  for (size_t i = 0; i < requests.size(); ++i) {
    std::printf("  %-12s %7.1f ms  %5.1f%% of the stream  %s\n", requests[i].c_str(),
                1e3 * Median(seconds[i]), 100 * Median(plain) / Median(seconds[i]),
                names[i] == requests[i] ? "" : names[i].c_str());
  }
}

TEST(ShapedLinks, AllReduce) {
  SKIP_WITHOUT_NETWORK();
  for (const std::string& text : absl::GetFlag(FLAGS_hosts)) {
    const int hosts = std::stoi(text);
    ClusterJob{.network = {.hosts = hosts, .megabits_per_second = absl::GetFlag(FLAGS_megabits)},
               .ranks_per_host = absl::GetFlag(FLAGS_host_ranks)}
        .Run([hosts](Rank& self, const Network& /*network*/) { Compare(self, hosts); });
  }
}

}  // namespace
}  // namespace sccl::test
