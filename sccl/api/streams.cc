// Host streams.

#include <memory>
#include <optional>

#include "sccl/api/errors.h"
#include "sccl/api/sccl.h"
#include "sccl/comm/host_stream.h"
#include "sccl/core/status.h"

namespace api = sccl::api;
using sccl::HostStream;

scclResult_t scclStreamCreate(scclStream_t* stream) {
  return api::Report(__func__, nullptr, [&] {
    if (stream == nullptr) return api::NullArgument("stream");
    SCCL_ASSIGN_OR_RETURN(*stream, HostStream::Open());
    return absl::OkStatus();
  }());
}

scclResult_t scclStreamWait(scclStream_t stream) {
  if (stream == nullptr) return scclSuccess;
  const auto found = HostStream::Find(stream);
  return api::Report(__func__, nullptr, found.ok() ? (*found)->Wait() : found.status());
}

scclResult_t scclStreamTest(scclStream_t stream) {
  if (stream == nullptr) return scclSuccess;
  const auto found = HostStream::Find(stream);
  const std::optional<absl::Status> status = found.ok() ? (*found)->Test() : found.status();
  return status ? api::Report(__func__, nullptr, *status) : scclInProgress;
}

scclResult_t scclStreamAddCallback(scclStream_t stream, scclCallback_t callback, void* userData) {
  return api::Report(__func__, nullptr, [&] {
    if (callback == nullptr) return api::NullArgument("callback");
    if (stream == nullptr) {
      callback(scclSuccess, userData);
      return absl::OkStatus();
    }
    SCCL_ASSIGN_OR_RETURN(const std::shared_ptr<HostStream> found, HostStream::Find(stream));
    found->Enqueue([callback, userData](const absl::Status& so_far) {
      callback(api::ResultOf(so_far), userData);
      return absl::OkStatus();
    });
    return absl::OkStatus();
  }());
}

scclResult_t scclStreamDestroy(scclStream_t stream) {
  return stream == nullptr ? scclSuccess
                           : api::Report(__func__, nullptr, HostStream::Close(stream));
}
