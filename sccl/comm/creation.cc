#include "sccl/comm/creation.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sccl/bootstrap/rendezvous.h"
#include "sccl/comm/member.h"
#include "sccl/core/status.h"
#include "sccl/debug/log.h"
#include "sccl/os/clock.h"
#include "sccl/os/lifeline.h"
#include "sccl/os/process.h"
#include "sccl/os/shared_by_key.h"
#include "sccl/topo/machine.h"
#include "sccl/transport/shm/arena.h"

namespace sccl {
namespace {

// The descriptors that come with an introduction. Only rank 0's has the last.
enum Attachment : size_t { kLifeline, kArena, kSegment };

// In the second exchange, each rank sends one of these for each rank.
constexpr char kCanRead = 'y';
constexpr char kCannotRead = 'n';

std::string DeviceName(int device) {
  return device == kHostDevice ? "host memory" : absl::StrCat("GPU ", device);
}

class Creation {
 public:
  explicit Creation(const Blueprint& blueprint)
      : blueprint_(blueprint),
        position_(blueprint.position),
        rendezvous_({blueprint.meeting, position_,
                     blueprint.settings.value_or(Settings()).connect_timeout,
                     blueprint.interruption}) {}

  absl::StatusOr<Wiring> Run() && {
    SCCL_ASSIGN_OR_RETURN(std::vector<Packet> introductions, rendezvous_.Exchange(Introduce()));
    SCCL_RETURN_IF_ERROR(ReadMembers(introductions));
    SCCL_RETURN_IF_ERROR(CheckAgreement());
    const absl::StatusOr<std::vector<Packet>> reports =
        rendezvous_.Exchange(Connect(introductions));
    if (!reports.ok()) {
      // Other ranks may have heard of success already.
      if (wiring_.segment) {
        wiring_.segment->board().Fail(reports.status()).IgnoreError();
        wiring_.segment->board().MarkGone(position_.rank, Presence::kLeft);
      }
      return reports.status();
    }
    if (blueprint_.device == kHostDevice) BuildMesh(*reports);
    return std::move(wiring_);
  }

 private:
  const Settings& settings() const { return *blueprint_.settings; }

  absl::StatusOr<Contribution> Introduce() {
    SCCL_RETURN_IF_ERROR(blueprint_.settings.status());
    Member self{RandomWord(),  ThisProcess(),      blueprint_.device,
                AllowedCpus(), blueprint_.crowded, {}};
    std::ranges::copy_if(settings().values, std::back_inserter(self.settings),
                         &SettingValue::must_agree);
    if (blueprint_.device != kHostDevice) {
      SCCL_ASSIGN_OR_RETURN(station_,
                            gpu::Station::Create(self.key, blueprint_.device, position_.size,
                                                 settings().buffer_bytes));
    }
    SCCL_ASSIGN_OR_RETURN(const int lifeline, OwnLifeline());
    SCCL_ASSIGN_OR_RETURN(const int arena, shm::ArenaFile());
    Contribution introduction{self.Encode(), {lifeline, arena}};
    if (position_.rank == 0) {
      SCCL_ASSIGN_OR_RETURN(segment_file_,
                            shm::Segment::Create(position_.size, settings().buffer_bytes));
      introduction.fds.push_back(segment_file_.get());
    }
    return introduction;
  }

  absl::Status ReadMembers(const std::vector<Packet>& introductions) {
    for (const Packet& introduction : introductions) {
      if (introduction.fds.size() != (members_.empty() ? kSegment : kArena) + 1) {
        return absl::InternalError("a rank's introduction lacks its descriptors");
      }
      SCCL_ASSIGN_OR_RETURN(members_.emplace_back(), Member::Decode(introduction.bytes));
    }
    return absl::OkStatus();
  }

  // Every rank has the same facts here, and so comes to the same verdict.
  absl::Status CheckAgreement() const {
    std::vector<std::vector<SettingValue>> values;
    for (const Member& member : members_) {
      if ((member.device == kHostDevice) != (members_[0].device == kHostDevice)) {
        return absl::InvalidArgumentError(absl::StrCat(
            "rank 0 uses ", DeviceName(members_[0].device), " but rank ", values.size(), " uses ",
            DeviceName(member.device), "; expected all ranks on the host or all on GPUs"));
      }
      values.push_back(member.settings);
    }
    return CheckSettingsAgree(values);
  }

  absl::StatusOr<Contribution> Connect(std::vector<Packet>& introductions) {
    wiring_.id = members_[0].key;
    SCCL_ASSIGN_OR_RETURN(shm::Segment segment,
                          shm::Segment::Attach(introductions[0].fds[kSegment], wiring_.id,
                                               position_, settings().buffer_bytes));
    wiring_.segment = std::make_unique<shm::Segment>(std::move(segment));
    SCCL_RETURN_IF_ERROR(AdoptProcesses(introductions));
    if (station_) SCCL_RETURN_IF_ERROR(StartGpuEngine());
    SCCL_ASSIGN_OR_RETURN(
        wiring_.guardianship,
        Guardianship::Begin({blueprint_.name, &wiring_.segment->board(), wiring_.processes,
                             settings().stall_report, settings().exec_timeout, wiring_.gpu.get()}));
    return Contribution{ProbeReads(), {}};
  }

  absl::Status AdoptProcesses(std::vector<Packet>& introductions) {
    for (int rank = 0; rank < position_.size; ++rank) {
      const RemoteProcess& process = members_[rank].process;
      std::vector<Fd> fds = std::move(introductions[rank].fds);
      std::shared_ptr<const PeerProcess>& adopted = wiring_.processes.emplace_back();
      if (process.token == ProcessToken()) continue;
      SCCL_ASSIGN_OR_RETURN(adopted, SharedByKey<PeerProcess>::Get(process.token, [&] {
                              return PeerProcess{process, std::move(fds[kLifeline]),
                                                 std::move(fds[kArena])};
                            }));
    }
    return absl::OkStatus();
  }

  absl::Status StartGpuEngine() {
    std::vector<std::shared_ptr<gpu::Station>> stations;
    for (const Member& member : members_) {
      SCCL_ASSIGN_OR_RETURN(stations.emplace_back(), gpu::Station::Find(member.key));
    }
    SCCL_ASSIGN_OR_RETURN(wiring_.gpu,
                          gpu::Engine::Create(wiring_.segment->board(), std::move(stations)));
    return absl::OkStatus();
  }

  // Whether one process may read another is tested, since many things can forbid it.
  std::string ProbeReads() const {
    std::string report(position_.size, kCannotRead);
    if (settings().protocol == ProtocolChoice::kStaged) return report;
    for (int rank = 0; rank < position_.size; ++rank) {
      if (!wiring_.processes[rank]) continue;
      const absl::Status read = ReadRemote(members_[rank].process, 0, nullptr, 0);
      if (read.ok()) report[rank] = kCanRead;
      SCCL_INFO(kLogTransport, "%s: rank %d reads rank %d's heap %s", blueprint_.name,
                position_.rank, rank,
                read.ok() ? "directly" : absl::StrCat("through staging (", read.message(), ")"));
    }
    return report;
  }

  void BuildMesh(const std::vector<Packet>& reports) {
    std::vector<CpuSet> cpus;
    std::vector<shm::Neighbour> neighbours;
    for (int rank = 0; rank < position_.size; ++rank) {
      const std::string& report = reports[rank].bytes;
      cpus.push_back(members_[rank].cpus);
      neighbours.push_back(
          {wiring_.processes[rank],
           position_.rank < std::ssize(report) && report[position_.rank] == kCanRead,
           Machine::Get().DistanceBetween(members_[position_.rank].cpus, cpus.back())});
    }
    wiring_.crowded = Crowded(cpus) || std::ranges::any_of(members_, &Member::crowded);
    wiring_.mesh =
        std::make_unique<shm::Mesh>(*wiring_.segment, std::move(neighbours), *wiring_.registrations,
                                    settings().protocol, wiring_.crowded);
  }

  const Blueprint& blueprint_;
  Position position_;
  Rendezvous rendezvous_;
  Fd segment_file_;
  std::shared_ptr<gpu::Station> station_;
  std::vector<Member> members_;
  Wiring wiring_;
};

}  // namespace

absl::StatusOr<Wiring> Wire(const Blueprint& blueprint) {
  const absl::Duration start = Uptime();
  SCCL_ASSIGN_OR_RETURN(Wiring wiring, Creation(blueprint).Run());
  if (blueprint.position.rank == 0) {
    if (blueprint.is_world) SCCL_INFO(kLogTopo, "%s", Machine::Get().Describe());
    SCCL_INFO(blueprint.is_world ? kLogBootstrap : kLogConnect,
              "%s: %d ranks connected on %s in %.1f ms%s", blueprint.name, blueprint.position.size,
              blueprint.device == kHostDevice ? "host memory" : "GPUs",
              absl::ToDoubleMilliseconds(Uptime() - start),
              wiring.crowded ? "; they share CPUs, so waits give way at once" : "");
  }
  return wiring;
}

}  // namespace sccl
