// What the noticeboards' tests share.
#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "sccl/bootstrap/launcher/conversation.h"
#include "sccl/bootstrap/launcher/noticeboard.h"
#include "sccl/debug/scoped_environment.h"

namespace sccl {

// As long as a text may be, with every printable character.
inline std::string LongText(std::string start) {
  while (start.size() < 512) start += static_cast<char>(' ' + start.size() % 95);
  return start;
}

inline absl::StatusOr<std::unique_ptr<Noticeboard>> OpenFromEnvironment() {
  return OpenNoticeboard(DetectJob().value().value());
}

inline Noticeboard::Interruption Patient() { return GiveUpAfter(absl::Seconds(30)); }
inline Noticeboard::Interruption Impatient() { return GiveUpAfter(absl::Milliseconds(100)); }

// Expects this rank to get `text`, which only rank 0 gives.
inline void ExpectShared(const std::string& text) {
  const bool first = DetectJob().value()->rank == 0;
  EXPECT_EQ(OpenFromEnvironment().value()->Share(first ? text : "", Patient()),
            absl::StatusOr<std::string>(text));
}

// Runs `body` in a process with the given environment, which then runs its exit handlers. The
// destructor waits for it, and expects it to have passed.
class Program {
 public:
  Program(std::vector<std::string> environment, const std::function<void()>& body) {
    std::fflush(nullptr);
    pid_ = fork();
    if (pid_ != 0) return;
    const ScopedEnvironment scope(std::move(environment));
    body();
    std::exit(::testing::Test::HasFailure() ? 1 : 0);
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() {
    int status = -1;
    waitpid(pid_, &status, 0);
    EXPECT_EQ(status, 0);
  }

 private:
  int pid_;
};

}  // namespace sccl
