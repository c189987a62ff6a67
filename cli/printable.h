#pragma once

#include <string>
#include <string_view>

#include "sccl/debug/log_line.h"

namespace sccl::cli {

// Text from a job or a file, made safe for a terminal.
inline std::string Printable(std::string_view text) { return log_internal::OneLine(text, 4096); }

}  // namespace sccl::cli
