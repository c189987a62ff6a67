#include "sccl/api/group.h"

#include <algorithm>
#include <utility>

#include "sccl/api/errors.h"
#include "sccl/api/handle.h"
#include "sccl/comm/host_stream.h"
#include "sccl/comm/submit.h"
#include "sccl/core/status.h"

namespace sccl::api {
namespace {

constexpr std::string_view kEnd = "scclGroupEnd";

}  // namespace

Group& Group::OfThisThread() {
  thread_local Group group;
  return group;
}

void Group::Add(scclComm_t handle, Request request) {
  if (std::ranges::find(parties_, handle, &Party::handle) == parties_.end()) {
    parties_.push_back({handle, request.communicator->shared_from_this()});
  }
  requests_.push_back(std::move(request));
}

void Group::AddCreation(scclComm_t* result) { creations_.push_back({*result, result}); }

scclResult_t Group::End() {
  absl::Status status = std::exchange(refusal_, absl::OkStatus());
  for (const auto& [handle, result] : creations_) {
    const absl::StatusOr<scclComm_t> created = FinishCreation(handle);
    if (created.value_or(nullptr) == nullptr) *result = nullptr;
    status.Update(created.status());
  }
  const scclResult_t result = status.ok() ? SubmitRequests() : ReportError(kEnd, nullptr, status);
  requests_.clear();
  parties_.clear();
  creations_.clear();
  return result;
}

scclResult_t Group::SubmitRequests() {
  size_t used = 0;
  while (used < parties_.size() && parties_[used].handle->TryUse()) ++used;
  scclResult_t result = scclSuccess;
  if (used < parties_.size()) {
    result = ReportError(kEnd, parties_[used].handle, parties_[used].handle->Refusal());
  } else if (const absl::Status status = Submit(requests_); !status.ok()) {
    const auto failed = std::ranges::find(
        parties_, status, [](const Party& party) { return party.communicator->CheckOpen(); });
    result = ReportError(kEnd, failed != parties_.end() ? failed->handle : nullptr, status);
  }
  for (size_t i = 0; i < used; ++i) parties_[i].handle->EndUse();
  return result;
}

absl::StatusOr<scclComm_t> FinishCreation(scclComm_t handle) {
  const absl::Status status = handle->AwaitCreation();
  if (handle->Observe().ok()) return handle;
  handle->Destroy().IgnoreError();
  SCCL_RETURN_IF_ERROR(status);
  return nullptr;
}

absl::Status Dispatch(scclComm_t handle, Request request) {
  if (group_depth == 0) return Submit({&request, 1});
  if (request.stream != nullptr && request.communicator->on_host()) {
    SCCL_RETURN_IF_ERROR(HostStream::Find(request.stream).status());
  }
  Group::OfThisThread().Add(handle, std::move(request));
  return absl::OkStatus();
}

scclResult_t ReportCallError(std::string_view where, scclComm_t handle,
                             const absl::Status& status) {
  if (group_depth > 0) {
    Group::OfThisThread().NoteRefusal({status.code(), absl::StrCat(where, ": ", status.message())});
  }
  return ReportError(where, handle, status);
}

}  // namespace sccl::api

scclResult_t scclGroupStart() {
  ++sccl::api::group_depth;
  return scclSuccess;
}

scclResult_t scclGroupEnd() {
  namespace api = sccl::api;
  if (api::group_depth == 0) {
    return api::ReportError(api::kEnd, nullptr,
                            absl::FailedPreconditionError("this thread has no open group"));
  }
  return --api::group_depth > 0 ? scclSuccess : api::Group::OfThisThread().End();
}
