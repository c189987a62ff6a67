#include <string>

#include "cli/test_shell.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "nlohmann/json.hpp"

namespace sccl::cli {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::StartsWith;

TEST(Config, ShowsValuesAndOrigins) {
  EXPECT_THAT(Shell("SCCL_EXEC_TIMEOUT=7 sccl config").out,
              ContainsRegex("SCCL_EXEC_TIMEOUT +environment +7"));
  auto settings = nlohmann::json::parse(Shell("SCCL_EXEC_TIMEOUT=7 sccl config --json").out);
  EXPECT_EQ(settings["SCCL_EXEC_TIMEOUT"]["value"], "7");
  EXPECT_EQ(settings["SCCL_CONNECT_TIMEOUT"]["origin"], "default");
}

TEST(Config, NamesABadSetting) {
  const Outcome outcome = Shell("SCCL_EXEC_TIMEOUT=soon sccl config");
  EXPECT_EQ(outcome.exit_status, 2);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("SCCL_EXEC_TIMEOUT"), HasSubstr("soon")));
}

TEST(Command, ExplainsItself) {
  EXPECT_THAT(Shell("sccl --version").out, MatchesRegex("sccl [0-9]+\\.[0-9]+\\.[0-9]+\n"));
  for (const std::string command : {"run", "perf", "config"}) {
    EXPECT_THAT(Shell("sccl --help").out, HasSubstr("  " + command + " "));
    EXPECT_THAT(Shell("sccl " + command + " --help").out, StartsWith("Usage: sccl " + command));
  }
  const Outcome unknown = Shell("sccl walk");
  EXPECT_EQ(unknown.exit_status, 2);
  EXPECT_THAT(unknown.err, HasSubstr("got 'walk'"));
}

}  // namespace
}  // namespace sccl::cli
