#include "sccl/debug/log.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <mutex>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "sccl/core/version.h"
#include "sccl/debug/log_line.h"
#include "sccl/debug/variables.h"

namespace sccl {
namespace {

using log_internal::OneLine;

constexpr size_t kMaxLineBytes = 1024;
constexpr size_t kMaxQuotedBytes = 200;  // Leaves room in a line for what follows a quoted value.

auto KeepErrno() {
  return absl::Cleanup([saved = errno] { errno = saved; });
}

std::string ShortHostName() {
  char name[HOST_NAME_MAX + 1] = {};
  if (gethostname(name, sizeof(name) - 1) != 0 || name[0] == '\0') return "unknown";
  const std::string_view full = name;
  return std::string(full.substr(0, full.find('.')));
}

absl::StatusOr<int> OpenEmptied(const std::string& path) {
  // O_APPEND lets ranks share a file. O_NONBLOCK makes a FIFO with no reader fail, not hang.
  const int fd = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK, 0666);
  if (fd < 0) return absl::ErrnoToStatus(errno, "cannot open it");
  fcntl(fd, F_SETFL, O_APPEND);
  return fd;
}

class Logger {
 public:
  // Never destroyed, so that threads and destructors may log while the process exits.
  static Logger& Get() {
    static Logger* const logger = [] {
      // A child must not inherit the mutex from a thread that it does not have.
      pthread_atfork([] { Get().mutex_.lock(); }, [] { Get().mutex_.unlock(); },
                     [] { Get().mutex_.unlock(); });
      return new Logger;
    }();
    return *logger;
  }

  // Takes no lock after the first call.
  bool InfoEnabled(std::optional<LogMask> subsystems) {
    if (!started_.load(std::memory_order_acquire)) {
      const auto keep_errno = KeepErrno();
      const std::lock_guard lock(mutex_);
      Start();
    }
    return level_ >= LogLevel::kInfo && (!subsystems || (*subsystems & mask_) != 0);
  }

  void Log(LogLevel level, std::string_view file, int line, std::string_view message) {
    const auto keep_errno = KeepErrno();
    const std::lock_guard lock(mutex_);
    Start();
    if (getpid() != pid_) {
      pid_ = getpid();
      OpenFile();
    }
    Emit(level, file, line, message);
  }

  std::string last_error() {
    const std::lock_guard lock(mutex_);
    return last_error_;
  }

 private:
  // These need mutex_.
  void Start();
  void OpenFile();
  void Emit(LogLevel level, std::string_view file, int line, std::string_view message);
  void EmitVersion();
  void Complain(std::string_view variable, std::string_view value, std::string_view problem);

  // Not absl::Mutex, whose queue of waiters would name missing threads in a forked child.
  std::mutex mutex_;
  std::atomic<bool> started_ = false;
  LogLevel level_ = kDefaultLogLevel;  // Constant once started_.
  LogMask mask_ = kDefaultLogMask;     // Likewise.
  bool version_emitted_ = false;
  std::string host_;
  pid_t pid_ = 0;
  std::string pattern_;
  std::string path_;  // The expansion of pattern_ that was tried last.
  int fd_ = STDERR_FILENO;
  std::string last_error_;
};

// Built at load time, so that no fork can catch another thread half-way through building it.
[[maybe_unused]] const Logger& kLoggerAtLoad = Logger::Get();

void Logger::Start() {
  if (started_.load(std::memory_order_relaxed)) return;
  host_ = ShortHostName();
  pid_ = getpid();

  const std::string level_text = ReadVariable(kLogLevelVariable).value_or("");
  const std::optional<LogLevel> level = ParseLogLevel(level_text);
  level_ = level.value_or(kDefaultLogLevel);
  if (level_ >= LogLevel::kWarn) pattern_ = ReadVariable(kLogFileVariable).value_or("");
  OpenFile();

  // Unasked, it waits for the first other line: most ranks of a large job then print nothing.
  if (level) EmitVersion();
  if (!level && !level_text.empty()) {
    Complain(
        kLogLevelVariable, level_text,
        absl::StrCat("expected NONE, VERSION, WARN, INFO or ABORT; using ", LogLevelName(level_)));
  }
  if (const std::optional<std::string> mask_text = ReadVariable(kLogMaskVariable)) {
    const ParsedLogMask parsed = ParseLogMask(*mask_text);
    mask_ = parsed.mask;
    if (!parsed.unknown_names.empty()) {
      Complain(kLogMaskVariable, *mask_text,
               absl::StrCat("ignoring ", absl::StrJoin(parsed.unknown_names, ", "),
                            "; expected ALL or any of ", LogSubsystemNames()));
    }
  }
  started_.store(true, std::memory_order_release);
}

// A forked child gets a file of its own only if the pattern gives it another path.
void Logger::OpenFile() {
  const absl::StatusOr<std::string> path = ExpandLogPath(pattern_, host_, pid_);
  if (path.ok() && *path == path_) return;
  path_ = path.value_or("");
  // The parent's descriptor is left alone: the child may have closed it and reused its number.
  const absl::StatusOr<int> fd = path.ok() ? OpenEmptied(*path) : path.status();
  fd_ = fd.value_or(STDERR_FILENO);
  if (!fd.ok()) {
    Complain(kLogFileVariable, pattern_,
             absl::StrCat(fd.status().message(), "; logging to standard error"));
  }
}

void Logger::EmitVersion() {
  if (std::exchange(version_emitted_, true)) return;
  Emit(LogLevel::kVersion, __FILE__, __LINE__,
       absl::StrFormat("version %d.%d.%d", kVersionMajor, kVersionMinor, kVersionPatch));
}

void Logger::Complain(std::string_view variable, std::string_view value, std::string_view problem) {
  Emit(LogLevel::kWarn, __FILE__, __LINE__,
       absl::StrFormat("%s=\"%s\": %s", variable, OneLine(value, kMaxQuotedBytes), problem));
}

void Logger::Emit(LogLevel level, std::string_view file, int line, std::string_view message) {
  const bool warning = level == LogLevel::kWarn;
  if (warning) last_error_ = OneLine(message, kMaxLineBytes - 1);
  if (level > level_) return;
  EmitVersion();

  const std::string_view lead = warning ? "\n" : "";
  const std::string body =
      absl::StrFormat("%s:%d:%d %s:%d SCCL %s %s", host_, pid_, syscall(SYS_gettid),
                      file.substr(file.rfind('/') + 1), line, warning ? "WARN" : "INFO", message);
  const std::string text = absl::StrCat(lead, OneLine(body, kMaxLineBytes - lead.size() - 1), "\n");
  // One write keeps lines from several processes whole. A failure has nowhere to be reported.
  while (write(fd_, text.data(), text.size()) < 0 && errno == EINTR) {
  }
}

}  // namespace

std::string LastError() { return Logger::Get().last_error(); }

namespace log_internal {

bool InfoEnabled() { return Logger::Get().InfoEnabled(std::nullopt); }

bool InfoEnabled(LogMask subsystems) { return Logger::Get().InfoEnabled(subsystems); }

void Info(std::string_view file, int line, std::string_view message) {
  Logger::Get().Log(LogLevel::kInfo, file, line, message);
}

void Warn(std::string_view file, int line, std::string_view message) {
  Logger::Get().Log(LogLevel::kWarn, file, line, message);
}

}  // namespace log_internal
}  // namespace sccl
