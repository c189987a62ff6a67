// The logger. Formats are absl::StrFormat's and are checked at compile time.
//
//   SCCL_INFO(sccl::kLogBootstrap | sccl::kLogNet, "%d ranks connected", size);
//   SCCL_WARN("rank %d has exited", peer);
//
// The first call in a process reads the SCCL_DEBUG_* variables. The version line comes
// then if a level is set, and otherwise before the first other line. Every
// call is thread-safe, works in a forked child and leaves errno alone. A message is one line:
// control characters are escaped, and a line is cut at 1024 bytes.
#pragma once

#include <string>
#include <string_view>

#include "absl/strings/str_format.h"
#include "sccl/debug/log_options.h"  // IWYU pragma: export

// Logs a warning, whatever the subsystem mask. It becomes the last error even when the level hides
// it, so its arguments are always evaluated.
#define SCCL_WARN(...) \
  ::sccl::log_internal::Warn(__FILE__, __LINE__, ::absl::StrFormat(__VA_ARGS__))

// Logs if the level is INFO and one of `subsystems` is selected; otherwise evaluates no argument.
#define SCCL_INFO(subsystems, ...) \
  SCCL_INTERNAL_INFO_IF(::sccl::log_internal::InfoEnabled(subsystems), __VA_ARGS__)

// As SCCL_INFO, but whatever the subsystem mask.
#define SCCL_INFO_ALWAYS(...) \
  SCCL_INTERNAL_INFO_IF(::sccl::log_internal::InfoEnabled(), __VA_ARGS__)

#define SCCL_INTERNAL_INFO_IF(enabled, ...)                                                   \
  ((enabled) ? ::sccl::log_internal::Info(__FILE__, __LINE__, ::absl::StrFormat(__VA_ARGS__)) \
             : void())

namespace sccl {

// The text of this process's newest warning, cut to 1023 bytes. Empty if there has been none.
std::string LastError();

namespace log_internal {

bool InfoEnabled();
bool InfoEnabled(LogMask subsystems);
void Info(std::string_view file, int line, std::string_view message);
void Warn(std::string_view file, int line, std::string_view message);

}  // namespace log_internal

// Whether SCCL_INFO would log for `subsystems`.
inline bool LogsInfo(LogMask subsystems) { return log_internal::InfoEnabled(subsystems); }

}  // namespace sccl
