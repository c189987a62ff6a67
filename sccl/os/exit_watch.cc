#include "sccl/os/exit_watch.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace sccl {
namespace {

// The first version of struct pidfd_info, which older headers lack.
struct PidfdInfo {
  uint64_t mask;
  uint64_t cgroup;
  std::array<uint32_t, 11> ids;
  int32_t exit_code;
};
constexpr uint64_t kInfoExit = 1 << 3;
constexpr auto kGetInfo = _IOWR(0xff, 11, PidfdInfo);

// Field `number` of /proc/PID/stat, as proc(5) counts them, from 3 on. Empty if there is none.
std::string StatField(int pid, size_t number) {
  const Fd file(open(absl::StrCat("/proc/", pid, "/stat").c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 2048> buffer{};
  if (!file.valid() || read(file.get(), buffer.data(), buffer.size() - 1) <= 0) return "";
  const std::string_view line = buffer.data();
  const std::vector<std::string_view> fields =
      absl::StrSplit(line.substr(line.rfind(')') + 1), ' ');
  return number - 2 < fields.size() ? std::string(fields[number - 2]) : "";
}

std::optional<int> StatusOfUnreaped(int pid) {
  constexpr unsigned kExiting = 4;  // PF_EXITING. A lifeline also closes on exec.
  unsigned flags = 0;
  int status = 0;
  if (absl::SimpleAtoi(StatField(pid, 9), &flags) && (flags & kExiting) != 0 &&
      absl::SimpleAtoi(StatField(pid, 52), &status)) {
    return status;
  }
  return std::nullopt;
}

}  // namespace

ExitWatch::ExitWatch(const Fd& lifeline) : pid_(fcntl(lifeline.get(), F_GETOWN)) {
  if (pid_ <= 0) return;
  process_ = Fd(static_cast<int>(syscall(SYS_pidfd_open, pid_, 0)));
  // A nicety must not use up the descriptors that the job needs.
  if (rlimit limit{}; getrlimit(RLIMIT_NOFILE, &limit) != 0 ||
                      static_cast<rlim_t>(process_.get()) > limit.rlim_cur / 4) {
    process_ = Fd();
  }
}

std::optional<int> ExitWatch::WaitStatus() const {
  if (pid_ <= 0) return std::nullopt;
  const std::optional<int> unreaped = StatusOfUnreaped(pid_);
  PidfdInfo info{};
  info.mask = kInfoExit;
  if (ioctl(process_.get(), kGetInfo, &info) == 0 && (info.mask & kInfoExit) != 0)
    return info.exit_code;
  return unreaped;
}

bool IsStopped(int pid) {
  const std::string state = StatField(pid, 3);
  return state == "T" || state == "t";
}

}  // namespace sccl
