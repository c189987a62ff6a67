// NCCL's configuration of a communicator, as SCCL's.
#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "sccl/api/sccl.h"
#include "sccl/compat/nccl_api.h"

namespace sccl::compat {

class Config {
 public:
  // A null `given` means the defaults. Variables outrank its fields.
  static absl::StatusOr<Config> From(const ncclConfig* given);

  // Valid until this is moved or destroyed.
  const scclConfig_t* Get();

 private:
  scclConfig_t config_ = SCCL_CONFIG_INITIALIZER;
  std::string name_;
  std::vector<std::string> settings_;
  std::vector<const char*> setting_pointers_;
};

}  // namespace sccl::compat
