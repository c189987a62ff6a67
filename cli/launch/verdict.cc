#include "cli/launch/verdict.h"

#include <sys/wait.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "absl/strings/str_format.h"

namespace sccl::cli {

Verdict Judge(std::span<const Failure> failures) {
  const auto killed = std::ranges::find_if(failures, [](const Failure& failure) {
    return WIFSIGNALED(failure.wait_status) && WTERMSIG(failure.wait_status) != SIGABRT;
  });
  const auto [rank, status] = killed != failures.end() ? *killed : failures.front();
  std::string message = absl::StrFormat("rank %d %s", rank, DescribeEnd(status));
  if (failures.size() > 1) absl::StrAppendFormat(&message, "; %d more failed", failures.size() - 1);
  return {WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status), message};
}

std::string DescribeEnd(int wait_status) {
  if (!WIFSIGNALED(wait_status)) {
    return absl::StrFormat("exited with status %d", WEXITSTATUS(wait_status));
  }
  const int number = WTERMSIG(wait_status);
  return absl::StrFormat("was killed by signal %d (%s)", number, strsignal(number));
}

}  // namespace sccl::cli
