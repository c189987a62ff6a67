#pragma once

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"

namespace sccl::probe {

// Text as one cell. What a spreadsheet would run as a formula gets an apostrophe in front.
inline std::string CsvText(std::string_view text) {
  const std::string_view guard = text.find_first_of("=+-@\t\r\n ") == 0 ? "'" : "";
  if (text.find_first_of("\",;\t\r\n") == text.npos) return absl::StrCat(guard, text);
  return absl::StrCat("\"", guard, absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
}

}  // namespace sccl::probe
