#include "sccl/compat/config.h"

#include <algorithm>
#include <cstddef>
#include <cstring>
#include <string_view>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sccl/compat/variables.h"
#include "sccl/debug/variables.h"

namespace sccl::compat {
namespace {

constexpr size_t kMaxNameBytes = 128;

bool IsSet(const char* variable) { return !ReadVariable(variable).value_or("").empty(); }

}  // namespace

absl::StatusOr<Config> Config::From(const ncclConfig* given) {
  Config result;
  scclConfig_t theirs = SCCL_CONFIG_INITIALIZER;
  if (given != nullptr) {
    std::memcpy(&theirs, given, offsetof(scclConfig_t, blocking));
    if (theirs.magic != SCCL_CONFIG_MAGIC) {
      return absl::InvalidArgumentError("config does not start from NCCL_CONFIG_INITIALIZER");
    }
    std::memcpy(&theirs, given, std::min(theirs.size, offsetof(scclConfig_t, settings)));
  }
  result.config_.blocking = TranslateVariables().blocking.value_or(theirs.blocking);
  if (theirs.commName != nullptr) {
    result.name_.assign(theirs.commName, strnlen(theirs.commName, kMaxNameBytes));
  }
  if (theirs.maxCTAs > 0 && !IsSet("SCCL_GPU_BLOCKS")) {
    result.settings_.push_back(
        absl::StrCat("SCCL_GPU_BLOCKS=", std::min(theirs.maxCTAs, kMostGpuBlocks)));
  }
  if (theirs.netName != nullptr && absl::EqualsIgnoreCase(theirs.netName, "Socket") &&
      !IsSet("SCCL_TRANSPORTS")) {
    result.settings_.emplace_back("SCCL_TRANSPORTS=shm,tcp");
  }
  return result;
}

const scclConfig_t* Config::Get() {
  setting_pointers_.clear();
  for (const std::string& setting : settings_) setting_pointers_.push_back(setting.c_str());
  setting_pointers_.push_back(nullptr);
  config_.settings = setting_pointers_.data();
  config_.commName = name_.c_str();
  return &config_;
}

}  // namespace sccl::compat
