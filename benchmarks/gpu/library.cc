#include "benchmarks/gpu/library.h"

#include <dlfcn.h>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "sccl/core/status.h"

namespace sccl::bench {
namespace {

constexpr int kSymmetricWindow = 1;  // NCCL_WIN_COLL_SYMMETRIC

std::string Versioned(const char* name, int code) {
  const int unit = code < 10000 ? 1000 : 10000;  // The codes had four digits up to 2.8.
  return absl::StrFormat("%s %d.%d.%d", name, code / unit, code % unit / 100, code % 100);
}

}  // namespace

Library Library::Sccl() {
  Library library;
  library.name_ = absl::StrFormat("SCCL %d.%d.%d", SCCL_MAJOR, SCCL_MINOR, SCCL_PATCH);
  library.init_rank_ = scclCommInitRank;
  library.mem_alloc_ = scclMemAlloc;
  library.error_string_ = scclGetErrorString;
  library.get_unique_id_ = scclGetUniqueId;
  library.destroy_ = scclCommDestroy;
  library.async_error_ = scclCommGetAsyncError;
  library.all_reduce_ = scclAllReduce;
  library.broadcast_ = scclBroadcast;
  library.all_gather_ = scclAllGather;
  library.reduce_scatter_ = scclReduceScatter;
  library.last_error_ = scclGetLastError;
  library.all_to_all_ = scclAlltoAll;
  library.register_ = scclCommRegister;
  return library;
}

absl::StatusOr<Library> Library::Load(const std::string& path) {
  void* const handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return absl::InvalidArgumentError(absl::StrCat("cannot load ", dlerror()));
  const auto find = [&]<class Function>(const char* symbol, Function& function) {
    function = reinterpret_cast<Function>(dlsym(handle, symbol));
    return function != nullptr;
  };
  absl::Status status;
  const auto need = [&](const char* symbol, auto& function) {
    if (find(symbol, function)) return;
    status.Update(absl::InvalidArgumentError(
        absl::StrCat(path, " has no ", symbol, "; expected a libnccl.so.2 or librccl.so.1")));
  };

  Library library;
  decltype(&scclGetVersion) get_version = nullptr;
  scclResult_t (*init_rank)(scclComm_t*, int, scclUniqueId, int) = nullptr;
  need("ncclGetVersion", get_version);
  need("ncclCommInitRank", init_rank);
  need("ncclGetErrorString", library.error_string_);
  need("ncclGetUniqueId", library.get_unique_id_);
  need("ncclCommDestroy", library.destroy_);
  need("ncclCommGetAsyncError", library.async_error_);
  need("ncclAllReduce", library.all_reduce_);
  need("ncclBroadcast", library.broadcast_);
  need("ncclAllGather", library.all_gather_);
  need("ncclReduceScatter", library.reduce_scatter_);
  need("ncclSend", library.send_);
  need("ncclRecv", library.recv_);
  need("ncclGroupStart", library.group_start_);
  need("ncclGroupEnd", library.group_end_);
  SCCL_RETURN_IF_ERROR(status);
  library.init_rank_ = [init_rank](scclComm_t* comm, int ranks, scclUniqueId id, int rank, int) {
    return init_rank(comm, ranks, id, rank);
  };

  if (scclResult_t(*mem_alloc)(void**, size_t) = nullptr; find("ncclMemAlloc", mem_alloc)) {
    library.mem_alloc_ = [mem_alloc](void** memory, size_t bytes, int) {
      return mem_alloc(memory, bytes);
    };
  }
  find("ncclGetLastError", library.last_error_);
  find("ncclCommRegister", library.register_);
  find("ncclCommWindowRegister", library.register_window_);
  // The second is RCCL's spelling.
  if (!find("ncclAlltoAll", library.all_to_all_)) find("ncclAllToAll", library.all_to_all_);

  int version = 0;
  SCCL_RETURN_IF_ERROR(library.Check(get_version(&version), nullptr));
  const bool amd = absl::StrContains(path.substr(path.rfind('/') + 1), "rccl");
  library.name_ = Versioned(amd ? "RCCL" : "NCCL", version);
  library.path_ = path;
  return library;
}

absl::Status Library::Check(scclResult_t result, scclComm_t comm) const {
  if (result == scclSuccess) [[likely]] {
    return absl::OkStatus();
  }
  const std::string detail = last_error_ != nullptr ? last_error_(comm) : "";
  return absl::UnknownError(
      absl::StrCat(error_string_(result), detail.empty() ? "" : ": ", detail));
}

absl::StatusOr<scclUniqueId> Library::MakeId() const {
  scclUniqueId id;
  SCCL_RETURN_IF_ERROR(Check(get_unique_id_(&id), nullptr));
  return id;
}

absl::StatusOr<scclComm_t> Library::Join(const scclUniqueId& id, int rank, int ranks,
                                         int device) const {
  scclComm_t comm = nullptr;
  SCCL_RETURN_IF_ERROR(Check(init_rank_(&comm, ranks, id, rank, device), nullptr));
  return comm;
}

absl::Status Library::Leave(scclComm_t comm) const { return Check(destroy_(comm), nullptr); }

absl::StatusOr<void*> Library::AllocateRegistered(scclComm_t comm, size_t bytes, int device) const {
  if (!mem_alloc_ || register_ == nullptr) {
    return absl::UnimplementedError("it has no ncclMemAlloc or no ncclCommRegister");
  }
  void* memory = nullptr;
  SCCL_RETURN_IF_ERROR(Check(mem_alloc_(&memory, bytes, device), nullptr));
  // Where the hardware has no windows, NCCL succeeds and gives none.
  void* handle = nullptr;
  if (register_window_ != nullptr) {
    SCCL_RETURN_IF_ERROR(
        Check(register_window_(comm, memory, bytes, &handle, kSymmetricWindow), comm));
  }
  if (handle == nullptr) SCCL_RETURN_IF_ERROR(Check(register_(comm, memory, bytes, &handle), comm));
  return memory;
}

scclResult_t Library::SendAndReceive(scclComm_t comm, const Call& call) const {
  scclResult_t result = group_start_();
  for (int peer = 0; peer < call.ranks && result == scclSuccess; ++peer) {
    const size_t at = peer * call.count;
    result = send_(call.input + at, call.count, scclFloat32, peer, comm, call.stream);
    if (result != scclSuccess) break;
    result = recv_(call.output + at, call.count, scclFloat32, peer, comm, call.stream);
  }
  const scclResult_t ended = group_end_();
  return result != scclSuccess ? result : ended;
}

absl::Status Library::Queue(scclComm_t comm, const Call& call) const {
  const auto& [operation, input, output, count, root, ranks, stream] = call;
  switch (operation) {
    case perf::Operation::kAllReduce:
      return Check(all_reduce_(input, output, count, scclFloat32, scclSum, comm, stream), comm);
    case perf::Operation::kBroadcast:
      return Check(broadcast_(input, output, count, scclFloat32, root, comm, stream), comm);
    case perf::Operation::kAllGather:
      return Check(all_gather_(input, output, count, scclFloat32, comm, stream), comm);
    case perf::Operation::kReduceScatter:
      return Check(reduce_scatter_(input, output, count, scclFloat32, scclSum, comm, stream), comm);
    case perf::Operation::kAlltoAll:
      if (all_to_all_ == nullptr) return Check(SendAndReceive(comm, call), comm);
      return Check(all_to_all_(input, output, count, scclFloat32, comm, stream), comm);
    default:
      return absl::InternalError("the benchmark lacks this operation");
  }
}

absl::Status Library::Health(scclComm_t comm) const {
  scclResult_t error = scclSuccess;
  SCCL_RETURN_IF_ERROR(Check(async_error_(comm, &error), comm));
  return Check(error, comm);
}

}  // namespace sccl::bench
