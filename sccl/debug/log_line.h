// Makes arbitrary text fit in one line of the log.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace sccl::log_internal {

// Escapes the control characters of `text`. A result longer than `max_bytes`, which is at least 3,
// is cut between UTF-8 characters and ends in "...".
std::string OneLine(std::string_view text, size_t max_bytes);

}  // namespace sccl::log_internal
