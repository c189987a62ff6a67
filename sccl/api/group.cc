#include "sccl/api/group.h"

#include <algorithm>
#include <utility>

#include "sccl/api/errors.h"
#include "sccl/api/handle.h"

namespace sccl::api {
namespace {

constexpr std::string_view kEnd = "scclGroupEnd";

}  // namespace

void Group::Start() {
  thread_local Group group;
  open_group = &group;
  ++open_group->depth_;
}

scclResult_t Group::End() {
  Group* const group = open_group;
  if (group == nullptr) {
    return ReportError(kEnd, nullptr,
                       absl::FailedPreconditionError("this thread has no open group"));
  }
  if (--group->depth_ > 0) return scclSuccess;
  open_group = nullptr;
  return group->Finish();
}

Request& Group::Add(scclComm_t handle) {
  if (std::ranges::find(parties_, handle, &Party::handle) == parties_.end()) {
    parties_.push_back({handle, handle->life()});
  }
  return requests_.emplace_back();
}

scclResult_t Group::Finish() {
  for (const auto& [handle, result] : creations_) {
    const absl::StatusOr<scclComm_t> created = FinishCreation(handle);
    if (created.value_or(nullptr) == nullptr) *result = nullptr;
    refusal_.Update(created.status());
  }
  const scclResult_t result =
      refusal_.ok() ? SubmitRequests()
                    : ReportError(kEnd, nullptr, std::exchange(refusal_, absl::OkStatus()));
  requests_.clear();
  parties_.clear();
  creations_.clear();
  return result;
}

scclResult_t Group::SubmitRequests() {
  size_t used = 0;
  while (used < parties_.size() && parties_[used].handle->TryUse(parties_[used].life)) ++used;
  scclResult_t result = scclSuccess;
  if (used < parties_.size()) {
    result = ReportError(kEnd, parties_[used].handle,
                         parties_[used].handle->Refusal(parties_[used].life));
  } else if (const absl::Status status = Submit(requests_); !status.ok()) {
    const auto failed = std::ranges::find(parties_, status, [](const Party& party) {
      return party.handle->communicator().CheckOpen();
    });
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

scclResult_t ReportCallError(std::string_view where, scclComm_t handle,
                             const absl::Status& status) {
  if (InGroup())
    open_group->NoteRefusal({status.code(), absl::StrCat(where, ": ", status.message())});
  return ReportError(where, handle, status);
}

}  // namespace sccl::api

scclResult_t scclGroupStart() {
  sccl::api::Group::Start();
  return scclSuccess;
}

scclResult_t scclGroupEnd() { return sccl::api::Group::End(); }
