#include "sccl/bootstrap/launcher/token.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <future>
#include <latch>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "sccl/debug/scoped_environment.h"

namespace sccl {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;
using ::testing::Not;

class Token : public ::testing::Test {
 protected:
  ~Token() override { fs::remove_all(home_); }

  void Save(const std::string& text, mode_t mode = 0600) const {
    fs::create_directories(file_.parent_path());
    std::ofstream(file_) << text;
    chmod(file_.c_str(), mode);
  }

  static void ExpectRefusal(const char* reason) {
    EXPECT_THAT(SharedToken().status().message(),
                AllOf(HasSubstr("SCCL_TOKEN"), HasSubstr(reason), Not(HasSubstr("hunter2"))));
  }

  const std::string home_ = ::testing::TempDir() + "/home" + std::to_string(getpid());
  const fs::path file_ = home_ + "/.config/sccl/token";
  const ScopedEnvironment environment_{
      {"HOME=" + home_, "XDG_CONFIG_HOME=relative", "SCCL_TOKEN= "}};
};

TEST_F(Token, TheVariableWinsAndMakesNoFile) {
  const ScopedEnvironment environment({"HOME=" + home_, "SCCL_TOKEN= two words\r\n"});
  EXPECT_EQ(SharedToken().value(), "two words");
  EXPECT_FALSE(fs::exists(home_));
}

TEST_F(Token, RacingRanksMakeOnePrivateFile) {
  std::string previous;
  for (int round = 0; round < 10; ++round) {
    fs::remove_all(home_);
    constexpr int kRanks = 8;
    std::latch start(kRanks);
    std::vector<std::future<std::string>> ranks;
    for (int rank = 0; rank < kRanks; ++rank) {
      ranks.push_back(std::async(std::launch::async, [&start] {
        start.arrive_and_wait();
        return SharedToken().value();
      }));
    }
    for (auto& rank : ranks) rank.wait();
    std::string saved;
    std::ifstream(file_) >> saved;
    for (auto& rank : ranks) EXPECT_EQ(rank.get(), saved);
    EXPECT_THAT(saved, MatchesRegex("[0-9a-f]{64}"));
    EXPECT_NE(saved, std::exchange(previous, saved));
    EXPECT_EQ(fs::status(file_).permissions(), fs::perms{0600});
    EXPECT_EQ(std::distance(fs::directory_iterator(file_.parent_path()), {}), 1);
  }
}

TEST_F(Token, FollowsXdg) {
  const ScopedEnvironment environment({"HOME=" + home_, "XDG_CONFIG_HOME=" + home_ + "/xdg"});
  ASSERT_TRUE(SharedToken().ok());
  EXPECT_TRUE(fs::exists(home_ + "/xdg/sccl/token"));
}

TEST_F(Token, ReadsAFileAsEditorsSaveIt) {
  Save("\xEF\xBB\xBFhunter2\r\n");
  EXPECT_EQ(SharedToken().value(), "hunter2");
}

TEST_F(Token, RefusesBadFiles) {
  for (const mode_t mode : {0640, 0604, 0620}) {
    Save("hunter2", mode);
    ExpectRefusal("open to other users");
  }
  Save("\n");
  ExpectRefusal("is empty");
  Save("hunter2" + std::string(5000, 'x'));
  ExpectRefusal("over 4096 bytes");
  fs::remove(file_);
  ASSERT_EQ(mkfifo(file_.c_str(), 0600), 0);
  ExpectRefusal("not a regular file");
  fs::remove_all(home_);
  std::ofstream(home_) << "not a directory";
  ExpectRefusal("cannot be made");
}

TEST_F(Token, RefusesAnotherUsersFile) {
  Save("hunter2");
  if (chown(file_.c_str(), geteuid() + 1, -1) != 0) GTEST_SKIP() << "this user may not chown";
  ExpectRefusal("another user");
}

}  // namespace
}  // namespace sccl
