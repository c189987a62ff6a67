#include <sys/mman.h>

#include <filesystem>
#include <list>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "gmock/gmock.h"
#include "sccl/bootstrap/launcher/testing.h"
#include "sccl/debug/log.h"
#include "sccl/os/fd.h"

namespace {
int mpi_started = 1;
}  // namespace

// The test is a program with an MPI of its own.
extern "C" int MPI_Initialized(int* started) {  // NOLINT(readability-identifier-naming)
  *started = mpi_started;
  return 0;
}

namespace sccl {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

class Pmix : public ::testing::Test {
 protected:
  Pmix() { fs::create_directories(state_); }
  ~Pmix() override { fs::remove_all(state_); }

  // Runs the first `ranks` ranks of 3.
  void Run(const std::function<void()>& body, int ranks = 3) const {
    std::list<Program> programs;
    for (int rank = 0; rank < ranks; ++rank) {
      programs.emplace_back(
          std::vector<std::string>{absl::StrCat("OMPI_COMM_WORLD_RANK=", rank),
                                   "OMPI_COMM_WORLD_SIZE=3", "PMIX_NAMESPACE=job",
                                   "OMPI_LIBDIR_LOC=" + directory_, "FAKE_PMIX=" + state_},
          body);
    }
  }

  bool Connected(int rank) const { return fs::exists(absl::StrCat(state_, "/connected.", rank)); }

  const std::string state_ = absl::StrCat(::testing::TempDir(), "/pmix", getpid());
  std::string directory_ = fs::absolute(fs::path(std::getenv("FAKE_LIBRARY")).parent_path());
};

TEST_F(Pmix, RanksShareTextsAndLeaveAtExit) {
  Run([this] {
    ExpectShared(LongText("first"));
    ExpectShared("");
    EXPECT_EQ(LastError(), "");
    EXPECT_TRUE(Connected(DetectJob().value()->rank));
  });
  EXPECT_FALSE(Connected(0) || Connected(1) || Connected(2));
}

TEST_F(Pmix, RankZeroWarnsIfMpiIsYetToStart) {
  Run([] {
    mpi_started = 0;
    ExpectShared("text");
    EXPECT_EQ(absl::StrContains(LastError(), "call MPI_Init first"),
              DetectJob().value()->rank == 0);
  });
}

TEST_F(Pmix, AFenceCanBeInterrupted) {
  const auto body = [] {
    const auto board = OpenFromEnvironment().value();
    EXPECT_EQ(board->Share("", Impatient()).status().code(), absl::StatusCode::kDeadlineExceeded);
    EXPECT_THAT(board->Share("", Patient()).status().message(), HasSubstr("has not ended"));
  };
  Run(body, 2);
}

TEST_F(Pmix, ErrorsNameTheCallAndTheWayOut) {
  fs::remove_all(state_);
  Run([] {
    EXPECT_THAT(OpenFromEnvironment().value()->Share("", Patient()).status().message(),
                HasSubstr("PMIx_Init failed with NOT-FOUND; set SCCL_COMM_ID"));
  });
}

TEST_F(Pmix, FindsTheCopyThatTheLauncherUses) {
  const auto launcher = [this] {
    const std::string path = std::exchange(directory_, "") + "/libpmix.so.2";
    const Fd library(open(path.c_str(), O_RDONLY));
    ASSERT_NE(mmap(nullptr, 1, PROT_READ, MAP_PRIVATE, library.get(), 0), MAP_FAILED);
    Run([] { ExpectShared("text"); });
  };
  const Program process({}, launcher);
}

}  // namespace
}  // namespace sccl
