// Turns the JSON values of a dump into records, without building a document.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "cli/compare/json_stream.h"
#include "sccl/probe/record.h"

namespace sccl::compare {

// A list, an object, a boolean and null have none of these.
struct Scalar {
  std::optional<std::string> text;
  std::optional<double> number;
  std::optional<uint64_t> whole;
};

// Each reads the stream's next value. Errors are InvalidArgument.
absl::StatusOr<Scalar> ParseScalar(JsonStream& stream);
absl::Status ParseEntry(JsonStream& stream, probe::Entry& entry);

}  // namespace sccl::compare
