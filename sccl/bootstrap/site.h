// Where the ranks of a job that has no unique id meet.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "sccl/bootstrap/launcher/launcher.h"
#include "sccl/bootstrap/venue.h"
#include "sccl/config/settings.h"
#include "sccl/os/address.h"

namespace sccl {

// What is laid down about one rank's place. Whatever is empty is found out.
struct Whereabouts {
  static Whereabouts From(const Settings& settings) { return {settings.host_id, settings.pod_id}; }

  std::string host;
  std::string pod;
  std::optional<Address> address = std::nullopt;  // For data.
  std::optional<Address> backup = std::nullopt;
};

struct Site {
  std::string meeting;         // The same on these ranks, and on no others meanwhile.
  std::optional<Venue> venue;  // Empty if all ranks are on one host.
  Whereabouts whereabouts;
};

// By the first that applies of: SCCL_RANK_TABLE, SCCL_COMM_ID, this host if the job has no other,
// the launcher's noticeboard, and the host that the launcher names. All ranks call this, since it
// may wait for them. `interruption` is polled meanwhile.
absl::StatusOr<Site> FindSite(const Job& job, const Settings& settings,
                              const std::function<absl::Status()>& interruption);

}  // namespace sccl
