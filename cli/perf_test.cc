#include <string>

#include "cli/perf/layout.h"
#include "cli/test_shell.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nlohmann/json.hpp"

namespace sccl::cli {
namespace {

using ::nlohmann::json;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

// The JSON of a run that must succeed with every result right.
json Perf(const std::string& command) {
  const Outcome outcome = Shell(command + " --json");
  EXPECT_EQ(outcome.exit_status, 0) << command << "\n" << outcome.err;
  json report = json::parse(outcome.out);
  EXPECT_EQ(report["wrong"], 0) << command;
  EXPECT_EQ(report["skipped"], json::array()) << command;
  return report;
}

class EveryOperation : public testing::TestWithParam<perf::OperationTraits> {
 protected:
  static std::string Command() { return "sccl perf " + std::string(GetParam().name) + " -n 1 "; }
};

TEST_P(EveryOperation, IsRightForEveryTypeOperatorAndRoot) {
  json report = Perf(Command() + "--ranks 3 -b 1000 -e 1000 -d all -o all -r all");
  // Eight integer types have nine operators, bool has seven, and eight float types have six.
  size_t rows = GetParam().reduces ? 8 * 9 + 7 + 8 * 6 : 17;
  if (GetParam().operation == perf::Operation::kBarrier) rows = 1;
  EXPECT_EQ(report["results"].size(), rows * (GetParam().rooted ? 3 : 1));
  EXPECT_EQ(report["results"][0]["in_place"].is_object(), GetParam().in_place);
}

TEST_P(EveryOperation, IsRightFromEmptyToLarge) {
  for (const char* flags : {"--ranks 1", "--ranks 2 -u 1", "--ranks 2 -R 1 -m 2", "-t 2 -z 1"}) {
    EXPECT_FALSE(Perf(Command() + "-b 0 -e 5M -f 13 " + flags)["results"].empty());
  }
}

INSTANTIATE_TEST_SUITE_P(Perf, EveryOperation, testing::ValuesIn(perf::kOperations),
                         [](const auto& info) { return std::string(info.param.name); });

TEST(Perf, PrintsTheTableOfNcclTests) {
  const std::string out = Shell("sccl perf all_reduce --ranks 2 -b 1K -e 2K -f 2").out;
  EXPECT_THAT(out, ContainsRegex("# +size +count +type +redop +root( +time +algbw +busbw #wrong)"
                                 "{2}\n"));
  EXPECT_THAT(out, ContainsRegex("\n +2048 +512 +float +sum +-1(( +[0-9.]+){3} +0){2}\n"
                                 "# Out of bounds values : 0 OK\n# Avg bus bandwidth +: [0-9]"));
}

TEST(Perf, DerivesBandwidthsFromTheWholeArray) {
  json row = Perf("sccl perf all_gather --ranks 4 -b 4100 -e 4100")["results"][0];
  EXPECT_EQ(row["size"], 4096);
  EXPECT_EQ(row["count"], 256);
  const double algbw = row["in_place"]["algbw"];
  EXPECT_NEAR(algbw * 1e3 * row["in_place"]["time_us"].get<double>(), 4096, 1e-6);
  EXPECT_DOUBLE_EQ(row["in_place"]["busbw"], algbw * 3 / 4);
}

TEST(Perf, JoinsALaunchersJob) {
  EXPECT_EQ(Perf("sccl run --ranks 3 -- sccl perf all_reduce -e 64")["ranks"], 3);
  EXPECT_EQ(Perf("sccl run --ranks 2 -- sccl perf all_reduce -e 64 -t 2")["ranks"], 4);
}

TEST(Perf, WritesJsonToAFile) {
  const Outcome outcome = Shell("sccl perf reduce --ranks 2 -e 16 -N 3 -J file >&2 && cat file");
  EXPECT_EQ(json::parse(outcome.out)["results"].size(), 6);
}

TEST(Perf, FailsOnOneWrongBit) {
  const Outcome outcome = Shell("faulty_sccl perf all_reduce --ranks 2 -b 1M -e 1M");
  EXPECT_EQ(outcome.exit_status, 1);
  EXPECT_THAT(outcome.out, HasSubstr("Out of bounds values : 2 FAILED"));
}

TEST(Perf, RefusesWhatTheMachineLacksBeforeStarting) {
  for (const auto& [flags, message] : {
           std::pair{"-e 1024G --ranks 1024", "--maxbytes (-e): got '1099511627776', expected"},
           {"--device 4096", "--device: got '4096', expected"},
           {"-J missing/file --ranks 2", "--output_file (-J): got 'missing/file', expected"},
       }) {
    const Outcome outcome = Shell(std::string("sccl perf all_reduce ") + flags);
    EXPECT_EQ(outcome.exit_status, 2) << flags;
    EXPECT_THAT(outcome.err, HasSubstr(message));
    EXPECT_EQ(outcome.out, "");
  }
}

}  // namespace
}  // namespace sccl::cli
