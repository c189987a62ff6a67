#include "sccl/bootstrap/launcher/launcher.h"

#include <sys/socket.h>
#include <unistd.h>

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "sccl/debug/scoped_environment.h"

namespace sccl {
namespace {

using ::testing::_;
using ::testing::FieldsAre;
using ::testing::HasSubstr;

// Each is rank 1 of 4.
constexpr char kScclRun[] = " SCCL_RANK=1 SCCL_WORLD_SIZE=4 SCCL_JOB_ID=a SCCL_LAUNCHER_PID=77";
constexpr char kTorchrun[] =
    " RANK=1 WORLD_SIZE=4 LOCAL_WORLD_SIZE=4 TORCHELASTIC_RUN_ID=none TORCHELASTIC_RESTART_COUNT=0"
    " MASTER_ADDR=localhost MASTER_PORT=29500";
constexpr char kOpenMpi[] =
    " OMPI_COMM_WORLD_RANK=1 OMPI_COMM_WORLD_SIZE=4 OMPI_COMM_WORLD_LOCAL_SIZE=4"
    " PMIX_NAMESPACE=prterun-n07-5386@1";
constexpr char kHydra[] = " PMI_RANK=1 PMI_SIZE=4 MPI_LOCALNRANKS=4 I_MPI_HYDRA_UUID=ee15";
constexpr char kSlurm[] =
    " SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=4 SLURM_STEP_TASKS_PER_NODE=4 SLURM_JOB_ID=9"
    " SLURM_STEP_ID=0";

// The pieces hold space-separated "NAME=value" items. The first item with a name wins.
template <typename... Pieces>
absl::StatusOr<std::optional<Job>> Detect(const Pieces&... pieces) {
  const std::vector<std::string> items =
      absl::StrSplit(absl::StrCat(pieces...), ' ', absl::SkipEmpty());
  const ScopedEnvironment scope(items);
  return DetectJob();
}

template <typename... Pieces>
Job Found(const Pieces&... pieces) {
  return Detect(pieces...).value().value();
}

TEST(DetectJob, FindsNoLauncherInLookalikes) {
  for (const char* items : {"", "SCCL_RANK= PMI_RANK=", "RANK=1 WORLD_SIZE=2",
                            "SLURM_PROCID=0 SLURM_NTASKS=4 SLURM_JOB_ID=9"}) {
    EXPECT_FALSE(Detect(items).value().has_value()) << items;
  }
}

TEST(DetectJob, InnermostLauncherWins) {
  EXPECT_THAT(Found(kSlurm), FieldsAre("Slurm", 1, 4, _, 0, false, "", 0));
  EXPECT_THAT(Found(kSlurm, kHydra), FieldsAre("Hydra", 1, 4, _, 0, false, "", 0));
  EXPECT_THAT(Found(kSlurm, kHydra, kOpenMpi), FieldsAre("Open MPI", 1, 4, _, 0, false, "", 0));
  EXPECT_THAT(Found(kSlurm, kOpenMpi, kTorchrun), FieldsAre("torchrun", 1, 4, _, 0, false, "", 0));
  EXPECT_THAT(Found(kSlurm, kTorchrun, kScclRun), FieldsAre("sccl run", 1, 4, _, 77, false, "", 0));
}

TEST(DetectJob, SlurmsOwnPmiIsNotHydra) {
  EXPECT_EQ(Found("PMI_RANK=1 PMI_SIZE=4", kSlurm).launcher, "Slurm");
}

TEST(DetectJob, ScriptsMayImitateALauncher) {
  EXPECT_THAT(Found("SCCL_RANK=0 SCCL_WORLD_SIZE=2\r SCCL_JOB_ID=x"),
              FieldsAre(_, 0, 2, _, 0, false, "", 0));
  EXPECT_THAT(Found("RANK=0 WORLD_SIZE=2 MASTER_PORT=1"),
              FieldsAre("torchrun", 0, 2, _, 0, false, "", 0));
}

TEST(DetectJob, IdentityFollowsTheJobAndNotTheRank) {
  const struct {
    const char *base, *other_rank, *other_job;
  } cases[] = {
      {kScclRun, "SCCL_RANK=2", "SCCL_JOB_ID=b"},
      {kTorchrun, "RANK=2", "MASTER_PORT=29501"},
      {kTorchrun, "RANK=2", "TORCHELASTIC_RESTART_COUNT=1"},
      {kOpenMpi, "OMPI_COMM_WORLD_RANK=2", "PMIX_NAMESPACE=other"},
      {kHydra, "PMI_RANK=2", "I_MPI_HYDRA_UUID=ff16"},
      {kSlurm, "SLURM_PROCID=2", "SLURM_STEP_ID=1"},
  };
  for (const auto& [base, other_rank, other_job] : cases) {
    EXPECT_EQ(Found(other_rank, base).identity, Found(base).identity);
    EXPECT_NE(Found(other_job, base).identity, Found(base).identity);
  }
}

TEST(DetectJob, MpichIsKnownByItsProxyWithoutTalkingToIt) {
  int ends[2];
  ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
  const std::string items =
      absl::StrCat("PMI_RANK=0 PMI_SIZE=2 MPI_LOCALNRANKS=2 PMI_FD=", ends[0]);
  EXPECT_EQ(Found(items).identity, absl::StrCat("Hydra proxy ", getpid()));
  char byte;
  EXPECT_EQ(read(ends[1], &byte, 1), -1);
  close(ends[0]);
  close(ends[1]);
  EXPECT_THAT(Detect(items).status().message(), HasSubstr("expected an open socket"));
  EXPECT_NE(Found("SCCL_COMM_ID=a:1 ", items).identity, Found("SCCL_COMM_ID=a:2 ", items).identity);
}

TEST(DetectJob, HostsOfOneJobAgree) {
  const struct {
    const char *base, *one_host, *another;
  } cases[] = {
      {kTorchrun, "LOCAL_WORLD_SIZE=3",
       "LOCAL_WORLD_SIZE=1 MASTER_ADDR=n01 TORCHELASTIC_RESTART_COUNT=1"},
      {kOpenMpi, "OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_SERVER_TMPDIR=/a",
       "OMPI_COMM_WORLD_LOCAL_SIZE=2 PMIX_SERVER_TMPDIR=/b"},
      {kHydra, "MPI_LOCALNRANKS=2", "MPI_LOCALNRANKS="},
      {" PMI_RANK=1 PMI_SIZE=4 MPI_LOCALNRANKS=2", "PMI_FD=5", "PMI_PORT=n02:7"},
      {kSlurm, "SLURM_STEP_TASKS_PER_NODE=2(x2)", "SLURM_STEP_TASKS_PER_NODE=2,1(x2)"},
      {" SCCL_WORLD_SIZE=2 SCCL_COMM_ID=n01:7", "SCCL_RANK=0", "SCCL_RANK=1"},
      {" SCCL_WORLD_SIZE=2 SCCL_RANK_TABLE=t", "SCCL_RANK=0", "SCCL_RANK=1"},
  };
  for (const auto& [base, one_host, another] : cases) {
    const Job first = Found(one_host, base);
    const Job second = Found(another, base);
    EXPECT_TRUE(first.spans_hosts && second.spans_hosts) << base;
    EXPECT_EQ(first.identity, second.identity);
    EXPECT_EQ(first.meeting_port, second.meeting_port);
  }
}

TEST(DetectJob, ScclRunAndALoopbackMasterMeanOneHost) {
  EXPECT_FALSE(Found("SCCL_COMM_ID=n01:7", kScclRun).spans_hosts);
  constexpr char kImitation[] = " RANK=0 WORLD_SIZE=2 MASTER_PORT=1";
  for (const char* host : {"LocalHost", "127.0.0.1", "::1"}) {
    EXPECT_FALSE(Found("MASTER_ADDR=", host, kImitation).spans_hosts) << host;
  }
  EXPECT_EQ(Found("MASTER_ADDR=n01", kImitation).meeting_host, "n01");
  EXPECT_EQ(Found("MASTER_ADDR=[fd00::1]", kImitation).meeting_host, "fd00::1");
}

TEST(DetectJob, SlurmMeetsOnTheFirstHostOfTheStep) {
  const auto detect = [](const char* list) {
    return Detect("SLURM_STEP_TASKS_PER_NODE=1(x4) SLURM_STEP_NODELIST=", list, kSlurm);
  };
  for (const auto& [list, host] : {std::pair{"n7", "n7"},
                                   {"a.example,b", "a.example"},
                                   {"n[01-04]", "n01"},
                                   {"n[009,011-013],m[1-2]", "n009"},
                                   {"n[5]", "n5"},
                                   {"login,n[1-3]", "login"},
                                   {"r[2-3]-n[07,09]-ib", "r2-n07-ib"},
                                   {"10.0.0.[4-7]", "10.0.0.4"}}) {
    EXPECT_EQ(detect(list).value()->meeting_host, host);
  }
  for (const char* list :
       {"n[", "n[1-4", "n[]", "n[-1]", "n[[1]]", "n1]", "n[a-c]", ",n", "n;ls"}) {
    EXPECT_THAT(detect(list).status().message(), HasSubstr("SLURM_STEP_NODELIST=")) << list;
  }
}

TEST(DetectJob, MeetingPortsSpreadAndAvoidThoseInUse) {
  std::set<int> ports;
  for (int master = 20000; master < 29000; ++master) {
    const int port = Found("LOCAL_WORLD_SIZE=2 MASTER_PORT=", master, kTorchrun).meeting_port;
    ASSERT_TRUE(port > 1023 && port < 32768 && port != master) << port << " for " << master;
    ports.insert(port);
  }
  EXPECT_GT(ports.size(), 4500);
}

TEST(DetectJob, BadValueNamesVariableValueAndExpectation) {
  EXPECT_EQ(Detect("SCCL_RANK=4", kScclRun).status(),
            absl::InvalidArgumentError(
                R"(SCCL_RANK="4" (launcher: sccl run): expected a whole number from 0 to 3)"));
  const struct {
    const char *change, *base, *message;
  } cases[] = {
      {"SCCL_WORLD_SIZE=0", kScclRun, R"(SCCL_WORLD_SIZE="0")"},
      {"SCCL_JOB_ID=", kScclRun, "SCCL_JOB_ID is not set"},
      {"SCCL_LAUNCHER_PID=-1", kScclRun, R"(SCCL_LAUNCHER_PID="-1")"},
      {"WORLD_SIZE=4294967300", kTorchrun, R"(WORLD_SIZE="4294967300")"},
      {"LOCAL_WORLD_SIZE=2 MASTER_ADDR=", kTorchrun, "MASTER_ADDR is not set"},
      {"LOCAL_WORLD_SIZE=2 MASTER_PORT=65536", kTorchrun, "from 1 to 65535"},
      {"OMPI_COMM_WORLD_LOCAL_SIZE=5", kOpenMpi, "from 1 to 4"},
      {"PMI_RANK=one", kHydra, R"(PMI_RANK="one")"},
      {"PMI_ID=0 PMI_PORT=n07:1 MPI_LOCALNRANKS=2", "", "without -pmi-port"},
      {"SLURM_PROCID=", kSlurm, "SLURM_PROCID is not set"},
  };
  for (const auto& [change, base, message] : cases) {
    const absl::Status status = Detect(change, base).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument) << change;
    EXPECT_THAT(status.message(), HasSubstr(message));
  }
}

}  // namespace
}  // namespace sccl
