// What the SCCL_DEBUG_* variables mean. Pure functions: nothing here logs or reads the environment.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace sccl {

inline constexpr char kLogLevelVariable[] = "SCCL_DEBUG_LEVEL";
inline constexpr char kLogMaskVariable[] = "SCCL_DEBUG_SUBSYS";
inline constexpr char kLogFileVariable[] = "SCCL_DEBUG_FILE";

// Each level prints all that the ones before it print. kAbort is kInfo: it never aborts.
enum class LogLevel { kNone, kVersion, kWarn, kInfo, kAbort };

// A set of subsystems, joined with `|`.
using LogMask = uint32_t;
inline constexpr LogMask kLogNet = 0x1;
inline constexpr LogMask kLogTopo = 0x2;
inline constexpr LogMask kLogBootstrap = 0x4;
inline constexpr LogMask kLogTransport = 0x8;
inline constexpr LogMask kLogGraph = 0x10;
inline constexpr LogMask kLogConnect = 0x20;
inline constexpr LogMask kLogP2p = 0x40;
inline constexpr LogMask kLogCollective = 0x80;
inline constexpr LogMask kLogAlloc = 0x100;
inline constexpr LogMask kLogAll = 0x1ff;

inline constexpr LogLevel kDefaultLogLevel = LogLevel::kInfo;
inline constexpr LogMask kDefaultLogMask = kLogTopo | kLogBootstrap;

// Takes a level's name in any letter case, or its number.
std::optional<LogLevel> ParseLogLevel(std::string_view text);
std::string_view LogLevelName(LogLevel level);

struct ParsedLogMask {
  LogMask mask = 0;
  std::vector<std::string> unknown_names;
};

// Takes a comma list of subsystems in any letter case; a leading `^` inverts it. Unknown names and
// empty items select nothing.
ParsedLogMask ParseLogMask(std::string_view text);

// The text that ParseLogMask turns back into `mask`.
std::string LogMaskText(LogMask mask);

// Every subsystem's name, as a list for people to read.
std::string LogSubsystemNames();

// Replaces %h, %p and %% in `pattern`. Fails if the result is too long for a path.
absl::StatusOr<std::string> ExpandLogPath(std::string_view pattern, std::string_view host, int pid);

}  // namespace sccl
