// A dossier as text: one line of JSON, as docs/records.md describes it.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "sccl/dfx/dossier.h"

namespace sccl {

// A large communicator keeps fewer calls per rank.
std::string EncodeDossier(Dossier dossier);

// Reads every version up to this one. An error is InvalidArgument, and says what is wrong and
// where.
absl::StatusOr<Dossier> DecodeDossier(std::string_view text);

}  // namespace sccl
