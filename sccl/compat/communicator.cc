// Asking about communicators and errors, and ending communicators.

#include <mutex>
#include <set>
#include <string>

#include "sccl/compat/group.h"
#include "sccl/compat/nccl_api.h"
#include "sccl/os/process.h"

namespace sccl::compat {
namespace {

// 2.28.9. Programs choose features by it, and later releases add ones that SCCL lacks.
constexpr int kVersionCode = 22809;

// To SCCL these have failed. To the program they are merely at rest.
class Revoked {
 public:
  static Revoked& Get() { return PerProcess<Revoked>(); }

  void Add(scclComm_t comm) {
    const std::lock_guard lock(mutex_);
    comms_.insert(comm);
  }
  bool Has(scclComm_t comm) {
    const std::lock_guard lock(mutex_);
    return comms_.contains(comm);
  }
  bool Remove(scclComm_t comm) {
    const std::lock_guard lock(mutex_);
    return comms_.erase(comm) != 0;
  }

 private:
  std::mutex mutex_;
  std::set<scclComm_t> comms_;
};

}  // namespace
}  // namespace sccl::compat

namespace compat = sccl::compat;

scclResult_t ncclGetVersion(int* version) {
  if (version == nullptr) {
    return compat::Refuse(__func__, absl::InvalidArgumentError("version is null"));
  }
  *version = compat::kVersionCode;
  return scclSuccess;
}

// SCCL's own texts point to scclGetLastError, which the program does not have.
const char* ncclGetErrorString(scclResult_t result) {
  switch (result) {
    case scclUnhandledCudaError:
      return "the GPU runtime failed (SCCL's log says why)";
    case scclSystemError:
      return "a system call failed (SCCL's log says why)";
    case scclInternalError:
      return "internal error (SCCL's log says why)";
    case scclInvalidArgument:
      return "invalid argument (SCCL's log says why)";
    case scclInvalidUsage:
      return "invalid usage (SCCL's log says why)";
    case scclRemoteError:
      return "a rank died, left or aborted (SCCL's log says which)";
    case scclTimeout:
      return "timed out (SCCL's log says why)";
    default:
      return scclGetErrorString(result);
  }
}

// NCCL's is the newest error in the process, and the drop-in's own refusals are kept only there.
// Otherwise a communicator has the fuller text.
const char* ncclGetLastError(scclComm_t comm) {
  struct Kept {
    std::string text;
  };
  std::string& text = sccl::PerThread<Kept>().text = scclGetLastError(nullptr);
  if (const char* const own = scclGetLastError(comm); *own != '\0' && !text.starts_with("nccl")) {
    text = own;
  }
  return text.c_str();
}

scclResult_t ncclCommGetAsyncError(scclComm_t comm, scclResult_t* error) {
  if (error == nullptr || !compat::Revoked::Get().Has(comm)) {
    return scclCommGetAsyncError(comm, error);
  }
  *error = scclSuccess;
  return scclSuccess;
}

scclResult_t ncclCommCount(scclComm_t comm, int* ranks) { return scclCommCount(comm, ranks); }

scclResult_t ncclCommUserRank(scclComm_t comm, int* rank) { return scclCommUserRank(comm, rank); }

scclResult_t ncclCommCuDevice(scclComm_t comm, int* device) {
  return scclCommCuDevice(comm, device);
}

scclResult_t ncclCommFinalize(scclComm_t comm) {
  return comm == nullptr ? scclSuccess : scclCommFinalize(comm);
}

scclResult_t ncclCommDestroy(scclComm_t comm) {
  return compat::Revoked::Get().Remove(comm) ? scclCommAbort(comm) : scclCommDestroy(comm);
}

scclResult_t ncclCommAbort(scclComm_t comm) {
  compat::Revoked::Get().Remove(comm);
  return scclCommAbort(comm);
}

// Ends the calls under way and keeps the handle.
scclResult_t ncclCommRevoke(scclComm_t comm, int flags) {
  if (flags != 0) {
    return compat::Refuse(__func__, absl::InvalidArgumentError("revokeFlags is not 0"));
  }
  if (comm == nullptr) return scclSuccess;
  const scclResult_t result = scclCommRevoke(comm);
  if (result == scclSuccess) compat::Revoked::Get().Add(comm);
  return result;
}

SCCL_PROFILER_TWIN(ncclGetVersion);
SCCL_PROFILER_TWIN(ncclGetErrorString);
SCCL_PROFILER_TWIN(ncclGetLastError);
SCCL_PROFILER_TWIN(ncclCommGetAsyncError);
SCCL_PROFILER_TWIN(ncclCommCount);
SCCL_PROFILER_TWIN(ncclCommUserRank);
SCCL_PROFILER_TWIN(ncclCommCuDevice);
SCCL_PROFILER_TWIN(ncclCommFinalize);
SCCL_PROFILER_TWIN(ncclCommDestroy);
SCCL_PROFILER_TWIN(ncclCommAbort);
SCCL_PROFILER_TWIN(ncclCommRevoke);
