// The logger starts once per process, so each test logs in a child and this process never does.
#include "sccl/debug/log.h"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <iterator>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "sccl/core/version.h"
#include "sccl/debug/scoped_environment.h"

#if defined(WARN) || defined(INFO)
#error "log.h must define only prefixed macros"
#endif

namespace sccl {

void WarnFromOtherFile();

namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::MatchesRegex;
using ::testing::SizeIs;
using Strings = std::vector<std::string>;

// Runs `body` in a child, where an expectation that fails shows in the exit status.
pid_t Fork(const std::function<void()>& body) {
  const pid_t pid = fork();
  if (pid != 0) return pid;
  alarm(60);
  body();
  _exit(::testing::Test::HasFailure());
}

void ExpectSuccess(pid_t pid) {
  int status = -1;
  EXPECT_EQ(waitpid(pid, &status, 0), pid);
  EXPECT_EQ(status, 0);
}

// Runs `body` in a child with this environment. Returns one string per write to standard error.
Strings Writes(Strings environment, const std::function<void()>& body) {
  int ends[2];
  EXPECT_EQ(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends), 0);
  const pid_t pid = Fork([&] {
    dup2(ends[1], STDERR_FILENO);
    const ScopedEnvironment scope(std::move(environment));
    body();
  });
  close(ends[1]);
  Strings writes;
  char buffer[8192];
  for (ssize_t n; (n = read(ends[0], buffer, sizeof(buffer))) > 0;) writes.emplace_back(buffer, n);
  close(ends[0]);
  ExpectSuccess(pid);
  return writes;
}

auto Info(std::string_view message) { return EndsWith(absl::StrCat(" SCCL INFO ", message, "\n")); }
auto Warn(std::string_view message) { return EndsWith(absl::StrCat(" SCCL WARN ", message, "\n")); }
auto Version() {
  return Info(absl::StrFormat("version %d.%d.%d", kVersionMajor, kVersionMinor, kVersionPatch));
}

void LogSome() {
  SCCL_INFO(kLogTopo, "topo");
  SCCL_INFO(kLogNet, "net");
  SCCL_WARN("trouble");
}

std::string TempPath(std::string_view name) { return absl::StrCat(::testing::TempDir(), name); }

Strings FileLines(const std::string& path) {
  std::ifstream file(path);
  const std::string text(std::istreambuf_iterator<char>(file), {});
  Strings lines = absl::StrSplit(text, '\n', absl::SkipEmpty());
  for (std::string& line : lines) line += '\n';
  return lines;
}

TEST(Log, DefaultsAreInfoForTopoAndBootstrapOnStandardError) {
  const auto log_each_bit = [] {
    for (LogMask bit = 1; bit < kLogAll; bit <<= 1) SCCL_INFO(bit, "%#x", bit);
  };
  EXPECT_THAT(Writes({}, log_each_bit), ElementsAre(Version(), Info("0x2"), Info("0x4")));
}

TEST(Log, LineHasHostIdsAndSourcePosition) {
  const Strings writes = Writes({}, LogSome);
  ASSERT_THAT(writes, SizeIs(3));
  const std::string prefix = "[^.:\n]+:[0-9]+:[0-9]+ log_test\\.cc:[0-9]+ SCCL ";
  EXPECT_THAT(writes[1], MatchesRegex(prefix + "INFO topo\n"));
  EXPECT_THAT(writes[2], MatchesRegex("\n" + prefix + "WARN trouble\n"));
}

TEST(Log, EachLevelAddsToTheOneBefore) {
  EXPECT_THAT(Writes({"SCCL_DEBUG_LEVEL=NONE"}, LogSome), IsEmpty());
  EXPECT_THAT(Writes({"SCCL_DEBUG_LEVEL=version"}, LogSome), ElementsAre(Version()));
  EXPECT_THAT(Writes({"SCCL_DEBUG_LEVEL=Warn"}, LogSome), ElementsAre(Version(), Warn("trouble")));
  for (const std::string level : {"INFO", "ABORT", ""}) {
    EXPECT_THAT(Writes({"SCCL_DEBUG_LEVEL=" + level}, LogSome),
                ElementsAre(Version(), Info("topo"), Warn("trouble")));
  }
}

TEST(Log, VersionComesUnaskedOnlyWithAnotherLine) {
  const auto log_filtered = [] { SCCL_INFO(kLogNet, "net"); };
  EXPECT_THAT(Writes({}, log_filtered), IsEmpty());
  EXPECT_THAT(Writes({"SCCL_DEBUG_LEVEL=INFO"}, log_filtered), ElementsAre(Version()));
}

TEST(Log, UnknownLevelWarnsOnceAndUsesTheDefault) {
  EXPECT_THAT(Writes({"SCCL_DEBUG_LEVEL=loud"}, LogSome),
              ElementsAre(Version(), HasSubstr("SCCL_DEBUG_LEVEL=\"loud\": expected NONE, "),
                          Info("topo"), Warn("trouble")));
}

TEST(Log, VariablesAreReadOnceEvenWhenSilent) {
  const auto log_twice = [] {
    LogSome();
    const ScopedEnvironment later({"SCCL_DEBUG_LEVEL=INFO"});
    LogSome();
  };
  EXPECT_THAT(Writes({"SCCL_DEBUG_LEVEL=NONE"}, log_twice), IsEmpty());
}

TEST(Log, EmptyMaskHidesNeitherWarningsNorInfoAlways) {
  const auto body = [] {
    LogSome();
    SCCL_INFO_ALWAYS("entry");
  };
  for (const std::string mask : {"^ALL", ""}) {
    EXPECT_THAT(Writes({"SCCL_DEBUG_SUBSYS=" + mask}, body),
                ElementsAre(Version(), Warn("trouble"), Info("entry")));
  }
  EXPECT_THAT(Writes({"SCCL_DEBUG_LEVEL=WARN"}, body), ElementsAre(Version(), Warn("trouble")));
}

TEST(Log, UnknownSubsystemsWarnOnce) {
  EXPECT_THAT(Writes({"SCCL_DEBUG_SUBSYS=tpoo, net ,x"}, LogSome),
              ElementsAre(Version(), HasSubstr("ignoring tpoo, x; expected ALL or any of NET, "),
                          Info("net"), Warn("trouble")));
}

TEST(Log, FilteredArgumentsAreNotEvaluated) {
  const auto body = [] {
    int calls = 0;
    SCCL_INFO(kLogNet, "%d", ++calls);
    SCCL_INFO(kLogNet | kLogTopo, "%d", ++calls);
  };
  EXPECT_THAT(Writes({}, body), ElementsAre(Version(), Info("1")));
}

TEST(Log, LastErrorIsTheNewestWarningEvenWhenSilent) {
  Writes({"SCCL_DEBUG_LEVEL=NONE"}, [] {
    EXPECT_EQ(LastError(), "");
    SCCL_WARN("rank %d", 1);
    SCCL_WARN("rank %d", 2);
    SCCL_INFO_ALWAYS("not an error");
    EXPECT_EQ(LastError(), "rank 2");
  });
}

TEST(Log, LongMessageIsCutAndKeepsItsNewline) {
  const Strings writes = Writes({}, [] {
    SCCL_INFO_ALWAYS("%s", std::string(5000, 'x'));
    SCCL_WARN("%s", std::string(5000, 'x'));
    EXPECT_THAT(LastError(), SizeIs(1023));
  });
  const auto cut = AllOf(SizeIs(1024), EndsWith("x...\n"));
  EXPECT_THAT(writes, ElementsAre(Version(), cut, cut));
}

TEST(Log, MessageStaysOneLine) {
  EXPECT_THAT(Writes({}, [] { SCCL_WARN("%s", "a\nb\r\x1b[0m \"é\""); }),
              ElementsAre(Version(), Warn(R"(a\nb\r\x1b[0m "é")")));
}

TEST(Log, ErrnoSurvives) {
  Writes({"SCCL_DEBUG_FILE=" + TempPath("missing/log")}, [] {
    close(STDERR_FILENO);
    errno = EDOM;
    LogSome();
    EXPECT_EQ(errno, EDOM);
  });
}

TEST(LogFile, IsEmptiedOnceAndSharedBySourceFiles) {
  const std::string path = TempPath("shared.log");
  std::ofstream(path) << "stale\n";
  const auto body = [] {
    SCCL_WARN("first");
    WarnFromOtherFile();
    EXPECT_EQ(LastError(), "from the other file");
  };
  EXPECT_THAT(Writes({"SCCL_DEBUG_FILE=" + path}, body), IsEmpty());
  EXPECT_THAT(FileLines(path), ElementsAre(Version(), Warn("first"), Warn("from the other file")));
}

TEST(LogFile, IsNotOpenedBelowWarn) {
  const std::string path = TempPath("unopened.log");
  EXPECT_THAT(Writes({"SCCL_DEBUG_LEVEL=VERSION", "SCCL_DEBUG_FILE=" + path}, LogSome),
              ElementsAre(Version()));
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST(LogFile, FailureWarnsOnceWithTheReasonAndUsesStandardError) {
  const std::string fifo = TempPath(absl::StrCat("fifo", getpid()));
  ASSERT_EQ(mkfifo(fifo.c_str(), 0600), 0);
  const std::pair<std::string, std::string> cases[] = {
      {TempPath("missing/log"), "No such file or directory"},
      {fifo, "No such device or address"},
      {std::string(4095, 'a') + "%p%h", "expected at most 4095"},
  };
  for (const auto& [pattern, reason] : cases) {
    EXPECT_THAT(Writes({"SCCL_DEBUG_FILE=" + pattern}, LogSome),
                ElementsAre(Version(), AllOf(HasSubstr("SCCL_DEBUG_FILE="), HasSubstr(reason)),
                            Info("topo"), Warn("trouble")));
  }
}

TEST(LogFork, ChildLogsItsOwnIdsToTheSameFile) {
  const std::string path = TempPath("fork.log");
  Writes({"SCCL_DEBUG_FILE=" + path}, [&] {
    SCCL_INFO_ALWAYS("parent");
    const pid_t child = Fork([] { SCCL_INFO_ALWAYS("child"); });
    ExpectSuccess(child);
    EXPECT_THAT(
        FileLines(path),
        ElementsAre(Version(), Info("parent"),
                    AllOf(HasSubstr(absl::StrFormat(":%d:%d ", child, child)), Info("child"))));
  });
}

TEST(LogFork, ChildGetsItsOwnFileIfThePatternHasThePid) {
  const std::string stem = TempPath("pid.");
  Writes({"SCCL_DEBUG_FILE=" + stem + "%p"}, [&] {
    SCCL_INFO_ALWAYS("parent");
    const pid_t child = Fork([] { SCCL_INFO_ALWAYS("child"); });
    ExpectSuccess(child);
    EXPECT_THAT(FileLines(absl::StrCat(stem, getpid())), ElementsAre(Version(), Info("parent")));
    EXPECT_THAT(FileLines(absl::StrCat(stem, child)), ElementsAre(Info("child")));
  });
}

TEST(LogFork, ChildCanLogThoughAnotherThreadWasLogging) {
  Writes({"SCCL_DEBUG_LEVEL=NONE"}, [] {
    std::atomic<bool> done = false;
    std::thread busy([&] {
      // Short enough to need no allocation: sanitizers' allocators are not safe across fork.
      while (!done) SCCL_WARN("busy");
    });
    for (int i = 0; i < 50; ++i) {
      ExpectSuccess(Fork([] {
        SCCL_WARN("child");
        EXPECT_EQ(LastError(), "child");
      }));
    }
    done = true;
    busy.join();
  });
}

TEST(LogThreads, RacingFirstCallsStartOnceAndWriteWholeLines) {
  constexpr int kThreads = 4, kLines = 100;
  const Strings writes = Writes({"SCCL_DEBUG_SUBSYS=net,p2p"}, [] {
    std::vector<std::jthread> threads;
    for (int t = 0; t < kThreads; ++t) {
      threads.emplace_back([] {
        for (int i = 0; i < kLines; ++i) {
          SCCL_INFO(kLogAlloc, "hidden");
          SCCL_WARN("thread %d", syscall(SYS_gettid));
          EXPECT_THAT(LastError(), MatchesRegex("thread [0-9]+"));
        }
      });
    }
  });
  ASSERT_THAT(writes, SizeIs(1 + kThreads * kLines));
  EXPECT_THAT(writes[0], Version());
  for (size_t i = 1; i < writes.size(); ++i) {
    ASSERT_THAT(writes[i], MatchesRegex("\n[^ ]+ [^ ]+ SCCL WARN thread [0-9]+\n"));
    const Strings words = absl::StrSplit(writes[i], absl::ByAnyChar(": \n"), absl::SkipEmpty());
    ASSERT_EQ(words[2], words.back()) << "the prefix has the kernel's thread id";
  }
}

}  // namespace
}  // namespace sccl
