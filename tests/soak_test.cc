// A long life: mixed calls on communicators that come and go, some of them by failing.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <random>
#include <vector>

#include "absl/flags/flag.h"
#include "tests/support/job.h"
#include "tests/support/scenario.h"

ABSL_FLAG(int64_t, calls, 20000, "Calls that each rank of the soak makes.");
ABSL_FLAG(int, many_ranks, 128, "The size of the largest job.");

namespace sccl::test {
namespace {

constexpr int kCallsPerEpoch = 2000;

struct Holdings {
  static Holdings Now() {
    const auto entries = [](const char* path) {
      return std::distance(std::filesystem::directory_iterator(path), {});
    };
    int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    std::ifstream maps("/proc/self/maps");
    return {entries("/proc/self/fd"), entries("/proc/self/task"),
            std::count(std::istreambuf_iterator<char>(maps), {}, '\n'),
            pages * getpagesize() >> 10};
  }

  int64_t descriptors;
  int64_t threads;
  int64_t mappings;
  int64_t resident_kib;
};

void RunMixedCall(scclComm_t comm, scclStream_t stream, std::mt19937_64& shared,
                  std::mt19937_64& own) {
  int rank = 0;
  int size = 0;
  ASSERT_SCCL(scclCommUserRank(comm, &rank));
  ASSERT_SCCL(scclCommCount(comm, &size));
  if (shared() % 8 == 0) {
    const uint64_t base = shared();
    const uint64_t sent = base + rank;
    uint64_t received = 0;
    scclGroupStart();
    scclSend(&sent, 1, scclUint64, (rank + 1) % size, comm, stream);
    scclRecv(&received, 1, scclUint64, (rank + size - 1) % size, comm, stream);
    ASSERT_SCCL(scclGroupEnd());
    ASSERT_SCCL(scclStreamWait(stream));
    ASSERT_EQ(received, base + (rank + size - 1) % size);
    return;
  }
  const Scenario scenario = Scenario::Draw(shared, size, shared() % 256 == 0 ? 100000 : 200);
  const Trial trial(scenario, Placement::Draw(own), rank, comm);
  ASSERT_SCCL(trial.Launch(stream));
  ASSERT_SCCL(scclStreamWait(stream));
  trial.Check();
}

// Ends a communicator with an abort, or with calls that differ.
void Break(scclComm_t comm, const Rank& self, uint64_t way) {
  self.Meet();
  const bool culprit = way / 2 % self.size == static_cast<uint64_t>(self.rank);
  std::array<float, 2> data = {};
  if (!culprit || way % 2 == 0) {
    EXPECT_EQ(
        scclAllReduce(data.data(), data.data(), culprit ? 2 : 1, scclFloat, scclSum, comm, nullptr),
        way % 2 == 0 ? scclInvalidUsage : scclRemoteError);
  }
  EXPECT_SCCL(scclCommAbort(comm));
}

void RunEpoch(const Rank& self, std::mt19937_64& shared, std::mt19937_64& own) {
  std::array<scclComm_t, 3> comms = {self.comm};
  ASSERT_SCCL(scclCommSplit(self.comm, 0, -self.rank, &comms[1], nullptr));
  ASSERT_SCCL(scclCommSplit(self.comm, self.rank / 2, 0, &comms[2], nullptr));
  scclStream_t stream = nullptr;
  ASSERT_SCCL(scclStreamCreate(&stream));
  for (int call = 0; call < kCallsPerEpoch && !testing::Test::HasFailure(); ++call) {
    std::mt19937_64 of_call(shared());  // Communicators of different sizes draw differently.
    RunMixedCall(comms[shared() % 3], own() % 16 == 0 ? stream : nullptr, of_call, own);
  }
  EXPECT_SCCL(scclStreamDestroy(stream));
  EXPECT_SCCL(scclCommDestroy(comms[2]));
  Break(comms[1], self, shared());
}

TEST(Soak, ResultsStayRightAndHoldingsFlat) {
  Job{.ranks = 3, .settings = {"SCCL_RECORD_DIR=off"}}.Run([](Rank& self) {
    std::mt19937_64 shared(absl::GetFlag(FLAGS_seed));
    std::mt19937_64 own(absl::GetFlag(FLAGS_seed) * 1000 + self.rank);
    const int64_t epochs = absl::GetFlag(FLAGS_calls) / kCallsPerEpoch;
    Holdings halfway{};
    for (int64_t epoch = 0; epoch < epochs && !testing::Test::HasFailure(); ++epoch) {
      RunEpoch(self, shared, own);
      if (epoch == epochs / 2) halfway = Holdings::Now();
    }
    const Holdings end = Holdings::Now();
    std::printf("rank %d, halfway and at the end: %ld and %ld KiB, %ld and %ld mappings\n",
                self.rank, halfway.resident_kib, end.resident_kib, halfway.mappings, end.mappings);
    EXPECT_EQ(end.descriptors, halfway.descriptors);
    EXPECT_LE(end.threads, halfway.threads + 1);  // One that has been joined may still be listed.
    EXPECT_LE(end.mappings, halfway.mappings + 8);
    // Staging memory is committed as it is first used.
    EXPECT_LE(end.resident_kib, halfway.resident_kib + 4096);
    self.Meet();
  });
}

TEST(Soak, ManyRanksStartReduceAndEnd) {
  Job{.ranks = absl::GetFlag(FLAGS_many_ranks)}.Run([](Rank& self) {
    std::vector<int> data(100000, self.rank);
    for (const size_t count : {size_t{1}, data.size()}) {
      std::ranges::fill(data, self.rank);
      ASSERT_SCCL(
          scclAllReduce(data.data(), data.data(), count, scclInt, scclSum, self.comm, nullptr));
      EXPECT_EQ(
          std::ranges::count(data.begin(), data.begin() + count, self.size * (self.size - 1) / 2),
          count);
    }
  });
}

}  // namespace
}  // namespace sccl::test
