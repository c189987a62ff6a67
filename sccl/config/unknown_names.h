// Catches misspelt SCCL_* names.
#pragma once

#include <string_view>

namespace sccl::config_internal {

// The known variable that is fewest one-letter edits from `name`, preferring those that it begins.
std::string_view NearestKnownName(std::string_view name);

// Warns about each unknown SCCL_* variable in the environment.
void WarnAboutUnknownVariables();

}  // namespace sccl::config_internal
