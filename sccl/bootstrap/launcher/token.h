#pragma once

#include <string>

#include "absl/status/statusor.h"

namespace sccl {

// The secret of ranks that meet without a launcher's help: SCCL_TOKEN, or else the text of the file
// sccl/token under XDG_CONFIG_HOME or ~/.config. Spaces around either do not count, so one host may
// be given in the variable what another has in the file.
//
// A missing file is made from 32 random bytes; ranks that race to make it, also over NFS, all get
// the same. A file that is not the user's own, or that others have access to, is refused. No error
// quotes the secret.
absl::StatusOr<std::string> SharedToken();

}  // namespace sccl
