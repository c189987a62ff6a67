// Random calls, made in every way that the API offers, against the reference.

#include <deque>
#include <random>

#include "absl/flags/flag.h"
#include "tests/support/job.h"
#include "tests/support/scenario.h"

ABSL_FLAG(int, batches, 60, "Batches of random calls per job.");
ABSL_FLAG(uint64_t, most_bytes, 300000, "About the largest block.");

namespace sccl::test {
namespace {

void LaunchAsPlan(const Trial& trial, scclComm_t comm, scclStream_t stream,
                  std::deque<Bytes>& scratches) {
  int queues = -1;
  size_t bytes = 0;
  ASSERT_SCCL(scclCallGetResources(&trial.call(), comm, &queues, &bytes));
  EXPECT_EQ(queues, 0);
  scclPlan_t plan = nullptr;
  ASSERT_SCCL(
      scclPlanCreate(&plan, &trial.call(), scratches.emplace_back(bytes).data(), bytes, comm));
  EXPECT_SCCL(scclPlanLaunch(plan, stream));
  EXPECT_SCCL(scclPlanDestroy(plan));
}

// Ranks agree on the calls. Each chooses for itself where its buffers are and how it makes them.
void RunBatches(const Rank& self, uint64_t seed) {
  std::mt19937_64 shared(seed);
  std::mt19937_64 own(seed * 1000 + self.rank);
  scclStream_t streams[3] = {};
  ASSERT_SCCL(scclStreamCreate(&streams[1]));
  ASSERT_SCCL(scclStreamCreate(&streams[2]));
  for (int batch = 0; batch < absl::GetFlag(FLAGS_batches); ++batch) {
    const bool many_short = shared() % 4 == 0;
    std::deque<Trial> trials;
    for (uint64_t calls = 1 + shared() % (many_short ? 20 : 3); calls > 0; --calls) {
      trials.emplace_back(
          Scenario::Draw(shared, self.size, many_short ? 512 : absl::GetFlag(FLAGS_most_bytes)),
          Placement::Draw(own), self.rank, self.comm);
    }
    const bool grouped = own() % 3 == 0;
    const bool queued = own() % 3 == 0;
    std::deque<Bytes> scratches;
    if (grouped) scclGroupStart();
    for (const Trial& trial : trials) {
      scclStream_t stream = queued ? streams[own() % 3] : nullptr;
      if (own() % 5 == 0) {
        LaunchAsPlan(trial, self.comm, stream, scratches);
      } else {
        EXPECT_SCCL(trial.Launch(stream));
      }
    }
    if (grouped) {
      EXPECT_SCCL(scclGroupEnd());
    }
    for (scclStream_t stream : streams) EXPECT_SCCL(scclStreamWait(stream));
    for (const Trial& trial : trials) trial.Check();
    if (::testing::Test::HasFailure()) break;
  }
  for (scclStream_t stream : streams) EXPECT_SCCL(scclStreamDestroy(stream));
}

void RunJobs(RanksAs as, const std::vector<std::string>& settings) {
  // Two ranks have paths of their own, and so come twice.
  for (int job = 0; job <= absl::GetFlag(FLAGS_max_ranks); ++job) {
    const uint64_t seed =
        std::hash<std::string>()(settings[0]) + absl::GetFlag(FLAGS_seed) * 100 + job;
    Job{.ranks = job == 0 ? 2 : job, .as = as, .settings = settings}.Run(
        [seed](Rank& self) { RunBatches(self, seed); });
  }
}

TEST(Property, ProcessesByDefault) { RunJobs(RanksAs::kProcesses, {"SCCL_PROTO=auto"}); }

TEST(Property, ProcessesLendingAllTheyCan) {
  RunJobs(RanksAs::kProcesses, {"SCCL_PROTO=single-copy"});
}

TEST(Property, ThreadsWithoutAPlanCache) { RunJobs(RanksAs::kThreads, {"SCCL_PLAN_CACHE=off"}); }

TEST(Property, ThreadsStagingInSmallChunks) {
  RunJobs(RanksAs::kThreads, {"SCCL_PROTO=staged", "SCCL_BUFFSIZE=1"});
}

}  // namespace
}  // namespace sccl::test
