// A file that lists every rank of a job. docs/rank-tables.md describes it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sccl/os/address.h"

namespace sccl {

struct RankTable {
  // An address has port 0 where the table gives none.
  struct Rank {
    std::string host;  // At most kMaxIdBytes printable characters, as is `pod`.
    std::string pod;   // Empty in a table without pods.
    int device = 0;
    // Rank 0 has this one, with a port, unless the table has one host.
    std::optional<Address> host_address;
    std::optional<Address> device_address;
    std::optional<Address> backup_address;
  };

  // Errors are InvalidArgument. They give the JSON path and the rule, or the line and column.
  static absl::StatusOr<RankTable> Load(const std::string& path);
  static absl::StatusOr<RankTable> Parse(std::string_view text);

  std::vector<Rank> ranks;  // By rank, and at least one.
  // Equal exactly for tables with equal `ranks`, however they are written. It grows with them.
  std::string identity;
};

}  // namespace sccl
