#pragma once

#include <string>

namespace sccl::config_internal {

// The text of docs/settings.md.
std::string SettingsPage();

}  // namespace sccl::config_internal
