// A command's flags as one table, from which parsing (by getopt_long) and help both come.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace sccl::cli {

// Stores a flag's value, or fails with a message that says only what was expected.
using Setter = std::function<absl::Status(std::string_view)>;

struct Flag {
  const char* name;
  char letter;             // 0 if there is no short form.
  std::string_view value;  // Its placeholder in the help; empty if the flag takes none.
  std::string_view help;   // Empty hides the flag.
  Setter set;
};

struct ParsedArguments {
  bool help = false;
  std::vector<std::string> operands;
};

enum class Operands { kAnywhere, kEndTheFlags };

// `arguments` are those after the command's name. An error gives the flag, the value and what was
// expected. Not thread-safe.
absl::StatusOr<ParsedArguments> ParseFlags(std::span<const Flag> flags,
                                           std::vector<std::string> arguments, Operands operands);

std::string FlagHelp(std::span<const Flag> flags);

// "`name`: got '`value`', expected `expected`".
absl::Status BadValue(std::string_view name, std::string_view value, std::string_view expected);

// For a Setter to return.
absl::Status Expected(std::string_view what);

Setter Present(bool* target);
Setter ZeroOrOne(bool* target);
Setter Integer(int* target, int low, int high);
// Any text but none. `what` completes "expected ...".
Setter Text(std::string* target, std::string_view what);
// Bytes, with an optional K, M or G for powers of 1024.
Setter Size(size_t* target, size_t low);

}  // namespace sccl::cli
