// A unique id holds the job's secret and the addresses of a signpost, which the process that made
// the id keeps up. Rank 0, wherever it turns out to be, posts its own addresses there for ranks of
// other hosts, and takes the signpost down when all have come.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sccl/bootstrap/venue.h"
#include "sccl/config/settings.h"

namespace sccl {

class UniqueId {
 public:
  static constexpr size_t kBytes = 128;

  // For ranks of this host only.
  static UniqueId Local() { return UniqueId(Secret::Random()); }
  // The same, if no signpost can be put up.
  static UniqueId WithSignpost(const Settings& settings);

  // Both take or give kBytes.
  static std::optional<UniqueId> Decode(std::string_view bytes);
  std::string Encode() const;

  // The same for equal ids, and no secret.
  std::string name() const { return secret_.Derive("name").Hex(); }
  Venue MakeVenue(const Settings& settings) const;

 private:
  explicit UniqueId(const Secret& secret) : secret_(secret) {}

  Secret secret_;
  std::vector<Address> signpost_;
};

}  // namespace sccl
