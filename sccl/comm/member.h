// What a rank tells the others about itself when a communicator is created.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sccl/config/settings.h"
#include "sccl/os/remote_memory.h"
#include "sccl/topo/cpu_set.h"

namespace sccl {

struct Member {
  std::string Encode() const;
  static absl::StatusOr<Member> Decode(std::string_view text);

  uint64_t key = 0;  // Random. Rank 0's identifies the communicator.
  RemoteProcess process;
  int device = 0;
  CpuSet cpus;
  bool crowded = false;                // Known already, from the parent communicator.
  std::vector<SettingValue> settings;  // Those that must agree.
};

}  // namespace sccl
