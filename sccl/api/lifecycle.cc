// Creating and ending communicators.

#include <cstring>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/escaping.h"
#include "sccl/api/errors.h"
#include "sccl/api/group.h"
#include "sccl/api/handle.h"
#include "sccl/api/sccl.h"
#include "sccl/bootstrap/launcher/launcher.h"
#include "sccl/bootstrap/rendezvous.h"
#include "sccl/comm/split.h"
#include "sccl/core/status.h"
#include "sccl/os/remote_memory.h"

namespace sccl::api {
namespace {

constexpr std::string_view kIdPrefix = "sccl-id-";
constexpr size_t kMaxNameBytes = 128;

struct Config {
  bool blocking = true;
  std::string name;
  absl::StatusOr<Settings> settings;
};

// Without a `config`, a child keeps its `parent`'s settings.
absl::StatusOr<Config> ReadConfig(const scclConfig_t* config, const Communicator* parent) {
  if (config == nullptr)
    return Config{true, "", parent != nullptr ? parent->settings() : LoadSettings()};
  if (config->magic != SCCL_CONFIG_MAGIC || config->size != sizeof(scclConfig_t)) {
    return BadArgument("config", "not initialised", "one that starts from SCCL_CONFIG_INITIALIZER");
  }
  if (config->blocking != SCCL_CONFIG_UNDEF_INT && config->blocking != 0 && config->blocking != 1) {
    return BadArgument("config->blocking", config->blocking, "0 or 1");
  }
  const std::string name = config->commName != nullptr ? config->commName : "";
  if (name.size() > kMaxNameBytes) {
    return BadArgument("config->commName", "too long",
                       absl::StrCat("at most ", kMaxNameBytes, " bytes"));
  }
  std::vector<std::string> overrides;
  for (const char* const* item = config->settings; item != nullptr && *item != nullptr; ++item) {
    overrides.emplace_back(*item);
  }
  return Config{config->blocking != 0, name, LoadSettings(overrides)};
}

using Maker = std::function<absl::StatusOr<std::shared_ptr<Communicator>>(Blueprint)>;

// Runs `make` now, or in the background if the config or an open group asks for that.
scclResult_t Create(std::string_view where, scclComm_t* result, Config config, Maker make) {
  Blueprint blueprint;
  blueprint.name = std::move(config.name);
  blueprint.settings = std::move(config.settings);
  scclComm::Creator creator = [blueprint, make = std::move(make)](auto interruption) {
    Blueprint interruptible = blueprint;
    interruptible.interruption = std::move(interruption);
    return make(std::move(interruptible));
  };
  scclComm_t handle = scclComm::New();
  if (config.blocking && !InGroup()) {
    handle->Create(creator);
    const absl::StatusOr<scclComm_t> created = FinishCreation(handle);
    *result = created.value_or(nullptr);
    return Report(where, nullptr, created.status());
  }
  *result = handle;
  handle->CreateInBackground(std::move(creator));
  if (!config.blocking) return scclInProgress;
  open_group->AddCreation(result);
  return scclSuccess;
}

absl::Status CheckPlace(Position position, int device) {
  if (position.size < 1 || position.size > kMaxRanks) {
    return BadArgument("nranks", position.size, absl::StrCat("1 to ", kMaxRanks));
  }
  if (position.rank < 0 || position.rank >= position.size) {
    return BadArgument("rank", position.rank, absl::StrCat("0 to ", position.size - 1));
  }
  return device >= SCCL_HOST ? absl::OkStatus()
                             : BadArgument("device", device, "SCCL_HOST (-1) or a GPU's ordinal");
}

scclResult_t CreateWorld(std::string_view where, scclComm_t* comm,
                         const absl::StatusOr<std::string>& meeting, Position position,
                         const scclConfig_t* config, int device) {
  if (comm == nullptr) return ReportCallError(where, nullptr, NullArgument("comm"));
  *comm = nullptr;
  absl::StatusOr<Config> read = ReadConfig(config, nullptr);
  absl::Status status = meeting.status();
  status.Update(CheckPlace(position, device));
  status.Update(read.status());
  if (!status.ok()) return ReportCallError(where, nullptr, status);

  if (const auto job = DetectJob(); job.ok() && *job && (*job)->launcher_pid != 0) {
    AllowReadsFromDescendantsOf((*job)->launcher_pid);
  }
  return Create(where, comm, *std::move(read),
                [meeting = *meeting, position, device](Blueprint blueprint) {
                  blueprint.meeting = meeting;
                  blueprint.position = position;
                  blueprint.parent_rank = position.rank;
                  blueprint.device = device;
                  if (blueprint.name.empty()) blueprint.name = "world";
                  return Communicator::Create(std::move(blueprint));
                });
}

absl::StatusOr<std::string> MeetingOf(const scclUniqueId& id) {
  std::string meeting(id.internal, sizeof(id.internal));
  if (meeting.starts_with(kIdPrefix)) return meeting;
  return BadArgument("commId", "not an id", "the bytes that scclGetUniqueId gave one rank");
}

// `plan` checks the arguments, given the parent, and returns what makes the child.
template <class Plan>
scclResult_t CreateChild(std::string_view where, scclComm_t comm, scclComm_t* newcomm,
                         const scclConfig_t* config, Plan plan) {
  Config read;
  Maker make;
  const absl::Status status = [&] {
    const Use use(comm);
    SCCL_RETURN_IF_ERROR(use.status());
    if (newcomm == nullptr) return NullArgument("newcomm");
    *newcomm = nullptr;
    SCCL_RETURN_IF_ERROR(comm->communicator().CheckOpen());
    SCCL_ASSIGN_OR_RETURN(read, ReadConfig(config, &comm->communicator()));
    SCCL_ASSIGN_OR_RETURN(make, plan(comm->communicator().shared_from_this()));
    return absl::OkStatus();
  }();
  if (!status.ok()) return ReportCallError(where, comm, status);
  return Create(where, newcomm, std::move(read), std::move(make));
}

}  // namespace
}  // namespace sccl::api

namespace api = sccl::api;

scclResult_t scclGetUniqueId(scclUniqueId* uniqueId) {
  if (uniqueId == nullptr)
    return api::ReportError(__func__, nullptr, api::NullArgument("uniqueId"));
  *uniqueId = {};
  absl::StrCat(api::kIdPrefix, absl::Hex(sccl::RandomWord()), absl::Hex(sccl::RandomWord()))
      .copy(uniqueId->internal, sizeof(uniqueId->internal));
  return scclSuccess;
}

scclResult_t scclCommInitRank(scclComm_t* comm, int nranks, scclUniqueId commId, int rank,
                              int device) {
  return api::CreateWorld(__func__, comm, api::MeetingOf(commId), {rank, nranks}, nullptr, device);
}

scclResult_t scclCommInitRankConfig(scclComm_t* comm, int nranks, scclUniqueId commId, int rank,
                                    const scclConfig_t* config, int device) {
  return api::CreateWorld(__func__, comm, api::MeetingOf(commId), {rank, nranks}, config, device);
}

scclResult_t scclCommInitAll(scclComm_t* comms, int ndev, const int* devlist) {
  const auto device = [devlist](int rank) { return devlist != nullptr ? devlist[rank] : rank; };
  absl::Status status =
      comms != nullptr ? api::CheckPlace({0, ndev}, 0) : api::NullArgument("comms");
  for (int rank = 0; status.ok() && rank < ndev; ++rank)
    status = api::CheckPlace({rank, ndev}, device(rank));
  if (!status.ok()) return api::ReportCallError(__func__, nullptr, status);
  scclUniqueId id;
  scclGetUniqueId(&id);
  scclGroupStart();
  for (int rank = 0; rank < ndev; ++rank)
    scclCommInitRank(&comms[rank], ndev, id, rank, device(rank));
  return scclGroupEnd();
}

scclResult_t scclCommInitFromEnv(scclComm_t* comm, int device) {
  const absl::StatusOr<std::optional<sccl::Job>> detected = sccl::DetectJob();
  if (!detected.ok())
    return api::CreateWorld(__func__, comm, detected.status(), {}, nullptr, device);
  const sccl::Job job =
      detected->value_or(sccl::Job{"", 0, 1, absl::StrCat(sccl::RandomWord()), 0});
  return api::CreateWorld(__func__, comm, absl::StrCat(job.launcher, " ", job.identity),
                          {job.rank, job.size}, nullptr, device);
}

scclResult_t scclCommSplit(scclComm_t comm, int color, int key, scclComm_t* newcomm,
                           const scclConfig_t* config) {
  return api::CreateChild(
      __func__, comm, newcomm, config,
      [&](const std::shared_ptr<sccl::Communicator>& parent) -> absl::StatusOr<api::Maker> {
        if (color < SCCL_SPLIT_NOCOLOR)
          return api::BadArgument("color", color, "0 or more, or SCCL_SPLIT_NOCOLOR");
        return [parent, number = parent->NextSplit(), color, key](sccl::Blueprint child) {
          return sccl::Split(*parent, number, color, key, std::move(child));
        };
      });
}

scclResult_t scclCommCreateFromRanks(scclComm_t comm, int nranks, const int* ranks,
                                     scclComm_t* newcomm, const scclConfig_t* config) {
  return api::CreateChild(
      __func__, comm, newcomm, config,
      [&](const std::shared_ptr<sccl::Communicator>& parent) -> absl::StatusOr<api::Maker> {
        const int most = parent->position().size;
        if (nranks < 1 || nranks > most)
          return api::BadArgument("nranks", nranks, absl::StrCat("1 to ", most));
        if (ranks == nullptr) return api::NullArgument("ranks");
        const std::vector list(ranks, ranks + nranks);
        SCCL_RETURN_IF_ERROR(sccl::CheckRankList(list, most));
        return [parent, list](sccl::Blueprint child) {
          return sccl::CreateFromRanks(*parent, list, std::move(child));
        };
      });
}

scclResult_t scclCommFinalize(scclComm_t comm) {
  const api::Use use(comm);
  return api::Report(__func__, comm, use.held() ? comm->communicator().Finalize() : use.status());
}

scclResult_t scclCommDestroy(scclComm_t comm) {
  return comm == nullptr ? scclSuccess : api::Report(__func__, comm, comm->Destroy());
}

scclResult_t scclCommAbort(scclComm_t comm) {
  return comm == nullptr ? scclSuccess : api::Report(__func__, comm, comm->Abort());
}
