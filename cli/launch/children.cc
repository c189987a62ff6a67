#include "cli/launch/children.h"

#include <dirent.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "absl/strings/numbers.h"

namespace sccl::cli {

std::vector<pid_t> Children() {
  std::vector<pid_t> children;
  DIR* processes = opendir("/proc");
  if (processes == nullptr) return children;
  while (const dirent* entry = readdir(processes)) {
    pid_t pid;
    siginfo_t info;
    // Asking to wait, without blocking or reaping, fails for all but our own children.
    if (absl::SimpleAtoi(entry->d_name, &pid) &&
        waitid(P_PID, pid, &info, WEXITED | WNOHANG | WNOWAIT) == 0) {
      children.push_back(pid);
    }
  }
  closedir(processes);
  return children;
}

void KillDescendants(std::span<const pid_t> spared) {
  std::vector<pid_t> killed;
  do {
    killed.clear();
    for (const pid_t child : Children()) {
      if (std::ranges::find(spared, child) == spared.end() && kill(child, SIGKILL) == 0) {
        killed.push_back(child);
      }
    }
    for (const pid_t child : killed) waitpid(child, nullptr, 0);
  } while (!killed.empty());
}

}  // namespace sccl::cli
