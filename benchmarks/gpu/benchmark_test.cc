// The whole program on host memory, against a fake NCCL.

#include <algorithm>
#include <cmath>
#include <string>
#include <utility>

#include "cli/test_shell.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nlohmann/json.hpp"

namespace sccl::cli {
namespace {

using Json = nlohmann::json;
using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

const std::string kPeer = " $OLDPWD/benchmarks/gpu/libfake_nccl.so";

Outcome Benchmark(const std::string& arguments, const std::string& environment = "") {
  return Shell(environment +
               " $OLDPWD/benchmarks/gpu/host_benchmark --rounds 2 --batch-us 50 --sizes 64" +
               " --odd-sizes 20000 " + arguments);
}

TEST(GpuBenchmark, TimesEveryVariantModeAndOperation) {
  const Outcome outcome = Benchmark("--ranks 3 --json" + kPeer);
  ASSERT_EQ(outcome.exit_status, 0) << outcome.err;
  const Json report = Json::parse(outcome.out);
  EXPECT_EQ(report["libraries"][1]["name"], "NCCL 2.27.3");
  ASSERT_EQ(report["variants"].size(), 4u);
  for (const Json& variant : report["variants"]) {
    ASSERT_EQ(variant["points"].size(), 2u * 5 * 2);
    double product = 1, worst = INFINITY;
    for (const Json& point : variant["points"]) {
      const double ratio = point["seconds"][1].get<double>() / point["seconds"][0].get<double>();
      EXPECT_DOUBLE_EQ(point["ratio"], ratio);
      EXPECT_GT(point["copy_seconds"], 0);
      if (point["odd"]) {
        EXPECT_EQ(point["count"].get<int>() % 2, 1);
      }
      if (point["mode"] != "eager") continue;
      product *= ratio;
      worst = std::min(worst, ratio);
    }
    const Json& summary = variant["summaries"][0];
    EXPECT_NEAR(summary["geometric_mean"].get<double>() / std::pow(product, 0.1), 1, 1e-9);
    EXPECT_DOUBLE_EQ(summary["worst"]["ratio"], worst);
  }
}

TEST(GpuBenchmark, PrintsLabelledTablesAndASummary) {
  const std::string few = "--variants ' Processes,' --operations broadcast ";
  EXPECT_THAT(Benchmark(few + "--ranks 3" + kPeer).out,
              AllOf(HasSubstr("not a link"), HasSubstr("(the staged path)"),
                    ContainsRegex("broadcast +graph +20004 odd( +[0-9.]+){6}%\n"),
                    ContainsRegex("processes +eager +up to 1 MiB +2( +[0-9.]+){2} +broadcast")));
  EXPECT_THAT(Benchmark(few).out, AllOf(HasSubstr("2 ranks on 2 x"), HasSubstr("broadcast"),
                                        Not(HasSubstr("not a link")), Not(HasSubstr("GEOMEAN"))));
}

TEST(GpuBenchmark, ReportsTheSlowestRank) {
  const Outcome outcome =
      Benchmark("--json --variants threads --modes eager --operations all_reduce" + kPeer,
                "FAKE_NCCL_FAULT=slow");
  // Of a batch of two calls, rank 0 waits out only the first one's delay.
  EXPECT_GE(Json::parse(outcome.out)["variants"][0]["points"][0]["seconds"][1], 0.002);
}

TEST(GpuBenchmark, NamesTheLibraryRankAndPointThatFail) {
  const std::pair<std::string, std::string> cases[] = {
      {"flip", "all_gather, 64 B, eager: wrong result in 1 of 16 elements"},
      {"stale", "all_reduce, 64 B, eager: wrong result in 16 of 16 elements"},
      {"error", "all_reduce, 64 B, eager: remote process exited"},
      {"kill", "all_reduce, 64 B, eager: its process was ended by a signal"}};
  for (const auto& [fault, error] : cases) {
    const Outcome outcome =
        Benchmark("--json --variants processes" + kPeer, "FAKE_NCCL_FAULT=" + fault);
    EXPECT_EQ(outcome.exit_status, 1) << fault;
    EXPECT_THAT(outcome.err, HasSubstr("processes: rank 1, NCCL 2.27.3, " + error));
    const Json variant = Json::parse(outcome.out)["variants"][0];
    EXPECT_THAT(variant["error"].get<std::string>(), HasSubstr(error));
    EXPECT_TRUE(variant["summaries"].empty());
  }
}

TEST(GpuBenchmark, GivesUpOnAHang) {
  const Outcome outcome =
      Benchmark("--timeout 2 --variants threads" + kPeer, "FAKE_NCCL_FAULT=hang");
  EXPECT_EQ(outcome.exit_status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("no progress for 2 s"));
}

TEST(GpuBenchmark, GoesOnAfterAVariantFails) {
  const Outcome outcome =
      Benchmark("--ranks 3 --variants threads,processes" + kPeer, "NCCL_MULTI_RANK_GPU_ENABLE=0");
  EXPECT_EQ(outcome.exit_status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("share a GPU (NCCL can from 2.30): invalid usage"));
  EXPECT_THAT(outcome.out, ContainsRegex("threads +failed\n +processes +failed"));
}

TEST(GpuBenchmark, NamesBadInput) {
  const std::pair<std::string, std::string> cases[] = {
      {"./absent.so", "cannot load ./absent.so"},
      {"libm.so.6", "libm.so.6 has no ncclGetVersion"},
      {"--operations gather", "a comma list of all_reduce, all_gather"},
      {"--sizes 17G", "up to 16G"},
      {"--sizes none --odd-sizes none", "at least one size"},
      {"--ranks 65", "--ranks"}};
  for (const auto& [arguments, error] : cases) {
    const Outcome outcome = Benchmark(arguments);
    EXPECT_EQ(outcome.exit_status, 2) << arguments;
    EXPECT_THAT(outcome.err, HasSubstr(error));
  }
}

}  // namespace
}  // namespace sccl::cli
