#include "sccl/api/errors.h"

#include <string>

#include "sccl/api/handle.h"
#include "sccl/debug/log.h"

namespace sccl::api {
namespace {

// A failure reads the same on all ranks, and from whichever call meets it.
std::string DescribeFailure(const Communicator& communicator) {
  return absl::StrCat(communicator.blueprint().name, ": ",
                      communicator.board().failure().message());
}

std::string LastErrorOf(scclComm_t handle) {
  if (handle == nullptr || handle->inherited()) return LastError();
  const auto communicator = handle->Observe();
  return communicator.ok() && (*communicator)->board().failed() ? DescribeFailure(**communicator)
                                                                : handle->last_error();
}

}  // namespace

scclResult_t ResultOf(const absl::Status& status) {
  switch (status.code()) {
    case absl::StatusCode::kOk:
      return scclSuccess;
    case absl::StatusCode::kInvalidArgument:
      return scclInvalidArgument;
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kUnimplemented:
      return scclInvalidUsage;
    case absl::StatusCode::kAborted:
      return scclRemoteError;
    case absl::StatusCode::kDeadlineExceeded:
      return scclTimeout;
    case absl::StatusCode::kUnknown:
      return scclUnhandledCudaError;
    case absl::StatusCode::kInternal:
      return scclInternalError;
    default:
      return scclSystemError;
  }
}

scclResult_t ReportError(std::string_view where, scclComm_t handle, const absl::Status& status) {
  std::string text = absl::StrCat(where, ": ", status.message());
  bool is_news = true;
  if (handle != nullptr && !handle->inherited()) {
    if (const auto communicator = handle->Observe(); communicator.ok()) {
      const Board& board = (*communicator)->board();
      if (absl::IsInvalidArgument(status)) board.own().NoteRefusal(text);
      if (status == board.failure()) {
        text = DescribeFailure(**communicator);
        (*communicator)->wiring().guardianship->ward().PerformAutopsy();  // The caller may exit
                                                                          // next.
      }
    }
    is_news = handle->NoteError(text) || absl::IsInvalidArgument(status);
  }
  if (is_news) SCCL_WARN("%s", text);
  return ResultOf(status);
}

absl::Status NullArgument(std::string_view name) {
  return BadArgument(name, "null", "a valid pointer");
}

absl::Status BadArgument(std::string_view name, const absl::AlphaNum& value,
                         std::string_view expected) {
  return absl::InvalidArgumentError(absl::StrCat(name, " is ", value, "; expected ", expected));
}

}  // namespace sccl::api

const char* scclGetErrorString(scclResult_t result) {
  switch (result) {
    case scclSuccess:
      return "no error";
    case scclUnhandledCudaError:
      return "the GPU runtime failed (see scclGetLastError)";
    case scclSystemError:
      return "a system call failed (see scclGetLastError)";
    case scclInternalError:
      return "internal error (see scclGetLastError)";
    case scclInvalidArgument:
      return "invalid argument (see scclGetLastError)";
    case scclInvalidUsage:
      return "invalid usage (see scclGetLastError)";
    case scclRemoteError:
      return "a rank died, left or aborted (see scclGetLastError)";
    case scclInProgress:
      return "in progress";
    case scclTimeout:
      return "timed out (see scclGetLastError)";
  }
  return "unknown result";
}

const char* scclGetLastError(scclComm_t comm) {
  return sccl::api::KeepText<scclResult_t>(sccl::api::LastErrorOf(comm));
}
