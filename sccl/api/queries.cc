// What a program can ask about the library and about a communicator, from any thread.

#include <memory>

#include "sccl/alg/registry.h"
#include "sccl/api/errors.h"
#include "sccl/api/handle.h"
#include "sccl/api/sccl.h"
#include "sccl/core/status.h"
#include "sccl/core/version.h"

namespace sccl::api {
namespace {

static_assert(SCCL_MAJOR == kVersionMajor && SCCL_MINOR == kVersionMinor &&
              SCCL_PATCH == kVersionPatch);

// Sets `*result`, the argument called `name`, to `read(communicator)`.
template <class T, class Read>
scclResult_t Query(std::string_view where, scclComm_t comm, std::string_view name, T* result,
                   Read read) {
  return Report(where, comm, [&] {
    if (comm == nullptr) return NullArgument("comm");
    if (result == nullptr) return NullArgument(name);
    SCCL_ASSIGN_OR_RETURN(const std::shared_ptr<Communicator> communicator, comm->Observe());
    *result = read(*communicator);
    return absl::OkStatus();
  }());
}

scclCommInfo_t InfoOf(const Communicator& communicator) {
  const Blueprint& blueprint = communicator.blueprint();
  scclDeviceKind_t kind = scclDeviceHost;
  if (gpu::Engine* const gpu = communicator.wiring().gpu.get()) {
    gpu->watcher().PostProgress();
    kind = gpu->vendor() == device::Vendor::kAmd ? scclDeviceAmd : scclDeviceNvidia;
  }
  const RankEntry& entry = communicator.board().own();
  const uint64_t tail = entry.tail();
  const uint64_t head = entry.head();
  return {
      blueprint.name.c_str(),
      blueprint.parent_rank,
      blueprint.is_world ? 1 : 0,
      kind,
      /*deviceDriven=*/!communicator.on_host() && communicator.wiring().gpu->runs_kernels() ? 1 : 0,
      entry.submitted(),
      head,
      tail};
}

scclPeerInfo_t InfoOfPeer(const Communicator& communicator, int peer) {
  struct Reason;
  const Wiring& wiring = communicator.wiring();
  const Expansion engine = wiring.gpu ? wiring.gpu->choice().engine : Expansion::kHost;
  const char* transport =
      engine == Expansion::kKernel || engine == Expansion::kCopy ? "gpu" : "shm";
  if (!communicator.board().IsSharer(peer))
    transport = wiring.network->options().fabric ? "fabric" : "tcp";
  const Geography& geography = wiring.geography;
  return {geography.seats[peer].host, geography.seats[peer].pod,
          KeepText<scclPeerInfo_t>(geography.host_names[peer]), transport,
          KeepText<Reason>(
              geography.Explain(communicator.position().rank, peer, communicator.settings()) +
              (wiring.gpu ? "; the engine is " + wiring.gpu->choice().reason : ""))};
}

absl::StatusOr<Settings> SettingsOf(scclComm_t comm) {
  if (comm == nullptr) return LoadSettings(AlgorithmNames());
  SCCL_ASSIGN_OR_RETURN(const std::shared_ptr<Communicator> communicator, comm->Observe());
  return communicator->settings();
}

}  // namespace
}  // namespace sccl::api

namespace api = sccl::api;

scclResult_t scclGetVersion(int* version) {
  if (version == nullptr) return api::ReportError(__func__, nullptr, api::NullArgument("version"));
  *version = SCCL_VERSION_CODE;
  return scclSuccess;
}

scclResult_t scclGetSettingCount(int* count) {
  if (count == nullptr) return api::ReportError(__func__, nullptr, api::NullArgument("count"));
  *count = sccl::SettingCount();
  return scclSuccess;
}

scclResult_t scclGetSetting(scclComm_t comm, int index, scclSetting_t* setting) {
  return api::Report(__func__, comm, [&] {
    if (setting == nullptr) return api::NullArgument("setting");
    if (index < 0 || index >= sccl::SettingCount()) {
      return api::BadArgument("index", index, absl::StrCat("0 to ", sccl::SettingCount() - 1));
    }
    SCCL_ASSIGN_OR_RETURN(const sccl::Settings settings, api::SettingsOf(comm));
    const sccl::SettingValue& value = sccl::PerThread<sccl::SettingValue>() =
        settings.values[index];
    *setting = {value.name.c_str(), value.value.c_str(),
                api::KeepText<scclSetting_t>(std::string(sccl::OriginName(value.origin)))};
    return absl::OkStatus();
  }());
}

scclResult_t scclCommGetAsyncError(scclComm_t comm, scclResult_t* asyncError) {
  if (comm == nullptr || asyncError == nullptr) {
    return api::ReportError(__func__, comm,
                            api::NullArgument(comm == nullptr ? "comm" : "asyncError"));
  }
  if (comm->creating() && !comm->inherited()) {
    *asyncError = scclInProgress;
    return scclSuccess;
  }
  const auto communicator = comm->Observe();
  if (!communicator.ok() && !comm->created_empty()) {
    return api::ReportError(__func__, comm, communicator.status());
  }
  *asyncError = api::Report(
      __func__, comm, communicator.ok() ? (*communicator)->AsyncError() : comm->AwaitCreation());
  return scclSuccess;
}

scclResult_t scclCommCount(scclComm_t comm, int* count) {
  return api::Query(__func__, comm, "count", count,
                    [](const auto& c) { return c.position().size; });
}

scclResult_t scclCommUserRank(scclComm_t comm, int* rank) {
  return api::Query(__func__, comm, "rank", rank, [](const auto& c) { return c.position().rank; });
}

scclResult_t scclCommCuDevice(scclComm_t comm, int* device) {
  return api::Query(__func__, comm, "device", device,
                    [](const auto& c) { return c.blueprint().device; });
}

scclResult_t scclCommGetInfo(scclComm_t comm, scclCommInfo_t* info) {
  return api::Query(__func__, comm, "info", info, api::InfoOf);
}

scclResult_t scclCommGetPeerInfo(scclComm_t comm, int peer, scclPeerInfo_t* info) {
  int ranks = 0;
  if (const scclResult_t result = scclCommCount(comm, &ranks); result != scclSuccess) return result;
  if (peer < 0 || peer >= ranks) {
    return api::ReportError(__func__, comm,
                            api::BadArgument("peer", peer, absl::StrCat("0 to ", ranks - 1)));
  }
  return api::Query(__func__, comm, "info", info,
                    [peer](const auto& c) { return api::InfoOfPeer(c, peer); });
}
