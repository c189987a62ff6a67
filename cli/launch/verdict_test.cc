#include "cli/launch/verdict.h"

#include <sys/wait.h>

#include <csignal>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sccl::cli {
namespace {

using ::testing::StartsWith;

TEST(Judge, BlamesAKilledRankThatWasSeenAfterItsSurvivors) {
  const Failure failures[] = {
      {0, W_EXITCODE(1, 0)}, {1, W_EXITCODE(0, SIGABRT)}, {2, W_EXITCODE(0, SIGKILL)}};
  const Verdict verdict = Judge(failures);
  EXPECT_EQ(verdict.exit_status, 128 + SIGKILL);
  EXPECT_THAT(verdict.message, StartsWith("rank 2 was killed by signal 9"));
}

TEST(Judge, OtherwiseBlamesTheFirst) {
  const Failure failures[] = {{3, W_EXITCODE(7, 0)}, {0, W_EXITCODE(0, SIGABRT)}};
  const Verdict verdict = Judge(failures);
  EXPECT_EQ(verdict.exit_status, 7);
  EXPECT_EQ(verdict.message, "rank 3 exited with status 7; 1 more failed");
}

}  // namespace
}  // namespace sccl::cli
