// Every algorithm, run for real against the reference.

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "absl/flags/flag.h"
#include "absl/strings/str_join.h"
#include "tests/support/job.h"
#include "tests/support/scenario.h"

ABSL_FLAG(int, calls, 40, "Random calls per request and job.");

namespace sccl::test {
namespace {

using ::testing::Contains;
using ::testing::IsSupersetOf;

const std::vector<std::string> kFlat = {"one-shot", "two-shot", "ring",   "fullmesh", "pairwise",
                                        "H-D_R",    "NHR",      "NHR_V1", "NB",       "tree"};
const std::vector<std::string> kNested = {"pipeline",
                                          "AHC",
                                          "AHC_BROKE",
                                          "level0:fullmesh;level1:ring",
                                          "level0:H-D_R;level1:H-D_R",
                                          "level0:fullmesh;level1:fullmesh",
                                          "level0:ring;level1:NB;level2:NHR",
                                          "level1:NHR_V1;level2:tree"};

std::vector<std::string> AllRequests() {
  std::vector<std::string> all = {"auto"};
  all.insert(all.end(), kFlat.begin(), kFlat.end());
  all.insert(all.end(), kNested.begin(), kNested.end());
  return all;
}

// A call's own request is met or refused, so there is no fallback. Empty if it is refused.
std::string AlgorithmOf(const scclCall_t& call, scclComm_t comm) {
  const char* name = "";
  const scclResult_t result = scclCallGetAlgorithm(&call, comm, &name);
  EXPECT_THAT(result, ::testing::AnyOf(scclSuccess, scclInvalidArgument));
  return result == scclSuccess ? name : "";
}

// Expects each of `required` to serve some of the calls.
void RunRandomCalls(Job job, const std::vector<std::string>& required, bool strict = false) {
  if (strict) job.settings.emplace_back("SCCL_DETERMINISTIC=strict");
  job.Run([&](Rank& self) {
    std::mt19937_64 shared(absl::GetFlag(FLAGS_seed) * 100 + self.size);
    std::mt19937_64 own(shared() + self.rank);
    std::set<std::string> ran;
    for (const std::string& request : AllRequests()) {
      for (int call = 0; call < absl::GetFlag(FLAGS_calls); ++call) {
        // Now and then a call is long enough for several segments and messages.
        Scenario scenario = Scenario::Draw(shared, self.size, call % 8 == 7 ? 600000 : 5000);
        if (call == 0) scenario = {.ranks = self.size, .count = 300007};
        scenario.algorithm = request.c_str();
        scenario.exact = !strict;
        const Trial trial(scenario, Placement::Draw(own), self.rank, self.comm);
        if (AlgorithmOf(trial.call(), self.comm).empty()) continue;
        ASSERT_SCCL(trial.Launch(nullptr));
        trial.Check();
        if (::testing::Test::HasFailure()) return;
        ran.insert(request);
      }
    }
    EXPECT_THAT(ran, IsSupersetOf(required));
  });
}

TEST(Algorithms, OverSharedMemory) {
  for (const int ranks : {1, 2, 6})
    RunRandomCalls({.ranks = ranks, .settings = {"SCCL_BUFFSIZE=1"}}, kFlat);
}

TEST(Algorithms, OverTcp) {
  RunRandomCalls({.ranks = 2, .hosts = {0, 1}}, kFlat);
  RunRandomCalls({.ranks = 5,
                  .settings = {"SCCL_BUFFSIZE=1", "SCCL_SOCKET_STREAMS=3"},
                  .hosts = {0, 1, 2, 3, 4}},
                 kFlat);
}

TEST(Algorithms, OnEqualHostsWithDataSplitBetweenTheLevels) {
  RunRandomCalls({.ranks = 6,
                  .settings = {"SCCL_BUFFSIZE=1", "SCCL_ALG_MULTIPLE_DIMENSION_SPLIT_RATIO=0.3"},
                  .hosts = {0, 0, 1, 1, 2, 2}},
                 AllRequests());
}

TEST(Algorithms, OnUnequalHostsAndPodsWithScatteredRanks) {
  RunRandomCalls({.ranks = 9,
                  .settings = {"SCCL_BUFFSIZE=1"},
                  .hosts = {2, 0, 1, 0, 3, 2, 0, 4, 1},
                  .pods = {0, 1, 0, 0, 1}},
                 AllRequests());
}

TEST(Algorithms, UnderStrictWithAnyValues) {
  RunRandomCalls({.ranks = 7, .settings = {"SCCL_BUFFSIZE=1"}, .hosts = {0, 0, 1, 1, 2, 2, 3}},
                 {"auto", "one-shot", "two-shot", "fullmesh", "H-D_R"}, /*strict=*/true);
}

TEST(Determinism, FalseRoundsPartialSumsAndTrueDoesNot) {
  for (const std::string level : {"false", "true"}) {
    Job{.ranks = 4,
        .settings = {"SCCL_DETERMINISTIC=" + level, "SCCL_ALGO=ring"},
        .hosts = {0, 1, 2, 3}}
        .Run([&](Rank& self) {
          // bfloat16 cannot hold 257, so a ring that rounds as it goes loses the ones that follow
          // 256.
          std::vector<uint16_t> data(4096, Encode(scclBfloat16, self.rank == 0 ? 256 : 1));
          ASSERT_SCCL(scclAllReduce(data.data(), data.data(), data.size(), scclBfloat16, scclSum,
                                    self.comm, nullptr));
          std::set<double> sums;
          for (const uint16_t bits : data) sums.insert(Decode(scclBfloat16, bits));
          EXPECT_EQ(sums.contains(256), level == "false");
          EXPECT_THAT(sums, Contains(260));
          std::vector<uint16_t> first = data;
          ASSERT_SCCL(scclBcast(first.data(), first.size(), scclBfloat16, 0, self.comm, nullptr));
          EXPECT_EQ(first, data);
        });
  }
}

// Reduces the same values inside a longer vector. Returns the algorithm, or nothing if refused.
std::string ExpectStrictBits(const Rank& self, const std::string& request, scclDataType_t type,
                             size_t count, size_t offset) {
  constexpr size_t kValues = 1000;
  std::mt19937_64 random(7);
  std::normal_distribution<double> value(0, 100);
  const size_t size = BytesOf(type);
  std::vector<Bytes> inputs(self.size, Bytes(kValues * size));
  for (Bytes& input : inputs) {
    for (size_t at = 0; at < input.size(); at += size) {
      const uint64_t bits = Encode(type, value(random));
      std::memcpy(&input[at], &bits, size);
    }
  }
  Bytes data(count * size);
  std::ranges::copy(inputs[self.rank], &data[offset * size]);
  scclCall_t call = SCCL_CALL_INITIALIZER;
  call.operation = scclOpAllReduce;
  call.sendbuff = call.recvbuff = data.data();
  call.count = count;
  call.datatype = type;
  call.algorithm = request.c_str();
  std::string algorithm = AlgorithmOf(call, self.comm);
  if (algorithm.empty()) return algorithm;
  EXPECT_SCCL(scclLaunch(&call, self.comm, nullptr));
  EXPECT_EQ(Bytes(&data[offset * size], &data[offset * size] + kValues * size),
            Reduce(inputs, type, type, scclSum))
      << algorithm << " on " << count << " elements at " << offset;
  return algorithm;
}

TEST(Determinism, StrictGivesOneResultWhateverTheSizeOffsetAlgorithmTransportOrPlacement) {
  const std::string strict = "SCCL_DETERMINISTIC=strict";
  const std::map<std::string, Job> placements = {
      {"one host", {.ranks = 6, .settings = {strict}}},
      {"one host, TCP", {.ranks = 6, .settings = {strict, "SCCL_TRANSPORTS=tcp"}}},
      {"3 x 2", {.ranks = 6, .settings = {strict}, .hosts = {0, 0, 1, 1, 2, 2}}},
      {"4 + 2", {.ranks = 6, .settings = {strict}, .hosts = {0, 0, 0, 0, 1, 1}}},
      {"scattered",
       {.ranks = 6, .settings = {strict}, .hosts = {0, 1, 2, 0, 1, 0}, .pods = {0, 1, 1}}},
#ifndef __SANITIZE_THREAD__  // libfabric is too slow there.
      {"3 x 2, fabric",
       {.ranks = 6,
        .settings = {strict, "SCCL_TRANSPORTS=shm,fabric"},
        .hosts = {0, 0, 1, 1, 2, 2}}},
#endif
  };
  for (const auto& [name, job] : placements) {
    job.Run([&name](Rank& self) {
      std::set<std::string> ran;
      for (const std::string& request : AllRequests()) {
        for (const scclDataType_t type : {scclFloat32, scclBfloat16}) {
          for (const auto& [count, offset] :
               {std::pair(1000, 0), {16384, 4099}, {500000, 333001}}) {
            ran.insert(ExpectStrictBits(self, request, type, count, offset));
          }
        }
      }
      ran.erase("");
      EXPECT_THAT(ran, IsSupersetOf({"one-shot", "two-shot", "fullmesh", "H-D_R"}));
      if (self.rank == 0) std::printf("%s: %s\n", name.c_str(), absl::StrJoin(ran, ", ").c_str());
    });
  }
}

}  // namespace
}  // namespace sccl::test
