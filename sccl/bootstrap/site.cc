#include "sccl/bootstrap/site.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "sccl/bootstrap/launcher/noticeboard.h"
#include "sccl/bootstrap/launcher/token.h"
#include "sccl/config/host_port.h"
#include "sccl/core/status.h"
#include "sccl/os/clock.h"
#include "sccl/topo/rank_table.h"

namespace sccl {
namespace {

constexpr size_t kMostAddresses = 6;

// A host often knows its own name by an address that others cannot use, such as 127.0.1.1. Under a
// name, rank 0 therefore listens on its interfaces as well.
absl::StatusOr<Listeners> ListenAt(const HostPort& place, const Settings& settings) {
  absl::StatusOr<std::vector<Address>> resolved = Address::Resolve(place.host, place.port);
  const bool exact = Address::Parse(place.host) || place.host == "localhost";
  if (exact && !resolved.ok()) return resolved.status();
  std::vector<Address> addresses = std::move(resolved).value_or(std::vector<Address>());
  if (!exact) {
    SCCL_ASSIGN_OR_RETURN(const std::vector<Address> own,
                          PublicAddresses(settings, kMostAddresses));
    for (const Address& address : own) addresses.push_back(address.WithPort(place.port));
  }
  Listeners listeners;
  absl::Status first_error;
  for (const Address& address : addresses) {
    absl::StatusOr<std::shared_ptr<Listener>> listener = Listener::Open(address, {});
    if (!listener.ok() && !absl::IsNotFound(listener.status())) return listener.status();
    first_error.Update(listener.status());
    if (listener.ok() && std::ranges::count(listeners, *listener) == 0) {
      listeners.push_back(*std::move(listener));
    }
  }
  if (listeners.empty()) return first_error;
  return listeners;
}

// Ranks may spell the host differently, so `identity` alone tells one job from another there.
absl::StatusOr<Site> AtFixedPlace(const HostPort& place, const std::string& identity,
                                  std::string advice, const Settings& settings) {
  SCCL_ASSIGN_OR_RETURN(const std::string token, SharedToken());
  Venue venue;
  venue.door = absl::StrCat(identity, " at port ", place.port);
  venue.secret = Secret().Derive(token).Derive(venue.door);
  venue.advice = std::move(advice);
  venue.open = [place, settings] { return ListenAt(place, settings); };
  venue.locate = [place] { return Address::Resolve(place.host, place.port); };
  std::string meeting = venue.secret.Derive(place.Text()).Hex();
  return Site{std::move(meeting), std::move(venue), Whereabouts::From(settings)};
}

absl::StatusOr<Site> FromRankTable(const Job& job, const Settings& settings) {
  SCCL_ASSIGN_OR_RETURN(const RankTable table, RankTable::Load(settings.rank_table));
  if (std::ssize(table.ranks) != job.size) {
    return absl::InvalidArgumentError(absl::StrCat(
        "SCCL_RANK_TABLE lists ", table.ranks.size(), " ranks, but this job has ", job.size,
        job.launcher.empty() ? "; with no launcher, set SCCL_RANK and SCCL_WORLD_SIZE" : ""));
  }
  const std::string identity = absl::StrCat(job.identity, " with table ", table.identity);
  Site site{identity, std::nullopt, {}};
  if (const std::optional<Address> leader = table.ranks[0].host_address;
      leader && leader->port() != 0) {
    SCCL_ASSIGN_OR_RETURN(site,
                          AtFixedPlace({leader->WithPort(0).Text(), leader->port()}, identity,
                                       "all ranks need one SCCL_RANK_TABLE, whose host_ip and "
                                       "host_port for rank 0 say where they meet",
                                       settings));
  }
  const RankTable::Rank& own = table.ranks[job.rank];
  site.whereabouts = {own.host, own.pod, own.device_address, own.backup_address};
  if (!own.device_address && own.host_address)
    site.whereabouts.address = own.host_address->WithPort(0);
  return site;
}

// Rank 0 posts the secret and its addresses.
absl::StatusOr<Site> FromNoticeboard(Noticeboard& board, const Job& job, const Settings& settings,
                                     const std::function<absl::Status()>& interruption) {
  absl::StatusOr<Listeners> listeners = Listeners();
  std::string notice;
  if (job.rank == 0) {
    listeners = ListenWidely(settings, kMostAddresses, board.landmark());
    notice = absl::StrCat(Secret::Random().Hex(), "/",
                          JoinAddresses(AddressesOf(listeners.value_or(Listeners()))));
  }
  const absl::Duration deadline = Uptime() + settings.connect_timeout;
  SCCL_ASSIGN_OR_RETURN(notice, board.Share(notice, [&] {
    if (Uptime() < deadline) return interruption();
    return absl::DeadlineExceededError(
        absl::StrCat("creation timed out (SCCL_CONNECT_TIMEOUT=",
                     absl::ToDoubleSeconds(settings.connect_timeout),
                     "): not all ranks came to exchange addresses through ", job.launcher));
  }));
  SCCL_RETURN_IF_ERROR(listeners.status());
  const std::pair<std::string, std::string> parts = absl::StrSplit(notice, '/');
  const std::optional<Secret> secret = Secret::FromHex(parts.first);
  std::vector<Address> addresses = SplitAddresses(parts.second);
  if (!secret || addresses.empty())
    return absl::UnavailableError("rank 0 could not listen on any interface");

  Venue venue;
  venue.secret = *secret;
  venue.door = secret->Derive("meeting").Hex();
  venue.advice = "SCCL_SOCKET_IFNAME chooses the interface";
  venue.open = [listeners] { return listeners; };
  venue.locate = [addresses = std::move(addresses)] { return addresses; };
  std::string meeting = venue.door;
  return Site{std::move(meeting), std::move(venue), Whereabouts::From(settings)};
}

}  // namespace

absl::StatusOr<Site> FindSite(const Job& job, const Settings& settings,
                              const std::function<absl::Status()>& interruption) {
  if (!settings.rank_table.empty()) return FromRankTable(job, settings);
  if (job.size == 1) return Site{Secret::Random().Hex(), std::nullopt, Whereabouts::From(settings)};
  if (const std::optional<HostPort> place = HostPort::Parse(settings.comm_id)) {
    return AtFixedPlace(*place, job.identity,
                        "SCCL_COMM_ID must name an address of rank 0's host, and a free port",
                        settings);
  }
  if (!job.spans_hosts) return Site{job.identity, std::nullopt, Whereabouts::From(settings)};
  SCCL_ASSIGN_OR_RETURN(const std::unique_ptr<Noticeboard> board, OpenNoticeboard(job));
  if (board) return FromNoticeboard(*board, job, settings, interruption);
  if (job.meeting_host.empty()) {
    return absl::InvalidArgumentError(absl::StrCat(
        job.launcher, " does not say where the ranks of several hosts can meet; set SCCL_COMM_ID"));
  }
  return AtFixedPlace({job.meeting_host, job.meeting_port}, job.identity,
                      "SCCL_COMM_ID=host:port sets where the ranks meet", settings);
}

}  // namespace sccl
