#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <list>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "sccl/bootstrap/launcher/testing.h"
#include "sccl/os/fd.h"

namespace sccl {
namespace {

using ::testing::HasSubstr;

constexpr int kRanks = 3;

// A PMI-1 server, in which a key keeps its first value.
class Pmi : public ::testing::Test {
 protected:
  Pmi() {
    for (int rank = 0; rank < kRanks; ++rank) {
      int ends[2];
      EXPECT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
      ours_[rank] = Fd(ends[0]);
      theirs_[rank] = Fd(ends[1]);
    }
  }

  std::vector<std::string> Environment(int rank) const {
    std::vector<std::string> items = {absl::StrCat("PMI_RANK=", rank), "PMI_SIZE=3",
                                      absl::StrCat("PMI_FD=", theirs_[rank].get())};
    if (slurm_) {
      items.insert(items.end(), {absl::StrCat("SLURM_PROCID=", rank), "SLURM_STEP_NUM_TASKS=3",
                                 "SLURM_JOB_ID=9", "SLURM_STEP_ID=0"});
    }
    return items;
  }

  // Serves the first `ranks` ranks until they have ended.
  void Run(const std::function<void()>& body, int ranks = kRanks) {
    int ends[2];
    ASSERT_EQ(pipe(ends), 0);
    const Fd all_ended(ends[0]);
    std::list<Program> programs;
    for (int rank = 0; rank < ranks; ++rank) programs.emplace_back(Environment(rank), body);
    close(ends[1]);
    std::vector<pollfd> watched;
    for (const Fd& socket : ours_) watched.push_back({socket.get(), POLLIN, 0});
    watched.push_back({all_ended.get(), POLLIN, 0});
    while (poll(watched.data(), watched.size(), -1) > 0 && watched.back().revents == 0) {
      for (int rank = 0; rank < kRanks; ++rank) {
        if (watched[rank].revents != 0) Serve(rank);
      }
    }
  }

  void Serve(int rank) {
    std::string line;
    for (char c; read(ours_[rank].get(), &c, 1) == 1 && c != '\n';) line += c;
    EXPECT_LT(line.size(), 1024) << "Slurm's limit";
    std::map<std::string, std::string> words;
    for (const std::string_view word : absl::StrSplit(line, ' ')) {
      const std::vector<std::string> parts = absl::StrSplit(word, '=');
      ASSERT_EQ(parts.size(), 2) << line;
      words[parts[0]] = parts[1];
    }
    const std::string key = words["kvsname"] + "/" + words["key"];
    if (words["cmd"] == "init") {
      Reply(rank, greeting_);
    } else if (words["cmd"] == "get_my_kvsname") {
      Reply(rank, "cmd=my_kvsname kvsname=kvs_7");
    } else if (words["cmd"] == "put") {
      EXPECT_EQ(words["kvsname"], "kvs_7");
      values_.emplace(key, words["value"]);
      Reply(rank, "cmd=put_result rc=0 msg=success");
    } else if (words["cmd"] == "get") {
      Reply(rank, values_.contains(key) ? "cmd=get_result rc=0 value=" + values_[key]
                                        : "cmd=get_result rc=-1 value=unknown");
    } else if (words["cmd"] == "finalize") {
      ++finalized_;
      Reply(rank, "cmd=finalize_ack");
    } else {
      ASSERT_EQ(words["cmd"], "barrier_in");
      if (++arrivals_ % kRanks != 0) return;
      for (int each = 0; each < kRanks; ++each) Reply(each, "cmd=barrier_out");
    }
  }

  void Reply(int rank, const std::string& line) const {
    send(ours_[rank].get(), (line + "\n").data(), line.size() + 1, MSG_NOSIGNAL);
  }

  std::array<Fd, kRanks> ours_;
  std::array<Fd, kRanks> theirs_;
  std::map<std::string, std::string> values_;
  std::string greeting_ = "cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=0";
  bool slurm_ = false;
  int arrivals_ = 0;
  int finalized_ = 0;
};

TEST_F(Pmi, EachProgramGetsItsOwnTextsAndTakesItsLeave) {
  for (const bool slurm : {false, true}) {
    slurm_ = slurm;
    Run([slurm] {
      ExpectShared(LongText(absl::StrCat(slurm)));
      const Program forked_child({absl::StrCat("PMI_FD=", std::getenv("PMI_FD"))}, [] {});
      ExpectShared("");
    });
    EXPECT_EQ(std::exchange(finalized_, 0), kRanks);
  }
}

TEST_F(Pmi, AnInterruptedRankSaysNoMore) {
  const auto body = [] {
    const auto board = OpenFromEnvironment().value();
    EXPECT_EQ(board->Share("", Impatient()).status().code(), absl::StatusCode::kDeadlineExceeded);
    EXPECT_THAT(board->Share("", Patient()).status().message(), HasSubstr("has not ended"));
  };
  Run(body, kRanks - 1);
  EXPECT_EQ(finalized_, 0);
}

TEST_F(Pmi, BadRepliesAreNamed) {
  for (const auto& [greeting, message] :
       {std::pair<std::string, std::string>{"cmd=response_to_init rc=-1 msg=busy", "busy"},
        {"cmd=\x1b[2J", R"("\x1b[2J" for response_to_init)"},
        {std::string(9000, 'x'), "over 8192 bytes"}}) {
    greeting_ = greeting;
    const auto body = [&expected = message] {
      EXPECT_THAT(OpenFromEnvironment().value()->Share("", Patient()).status().message(),
                  HasSubstr(expected));
    };
    Run(body, 1);
  }
}

TEST_F(Pmi, ADescriptorThatIsGoneOrReusedIsLeftAlone) {
  const auto expect_refusal = [] {
    EXPECT_THAT(OpenFromEnvironment().status().message(), HasSubstr("set SCCL_COMM_ID"));
  };
  ours_[0] = {};
  const Program closed_by_server(Environment(0), expect_refusal);
  const Program closed_then_reused(Environment(1), [&] {
    int own[2];
    ASSERT_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, own), 0);
    close(theirs_[1].get());
    expect_refusal();
    dup2(own[0], theirs_[1].get());
    expect_refusal();
  });
  slurm_ = true;
  const Program meets_elsewhere(Environment(0),
                                [] { EXPECT_EQ(OpenFromEnvironment().value(), nullptr); });
}

}  // namespace
}  // namespace sccl
