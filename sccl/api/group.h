// The calling thread's group.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "sccl/api/sccl.h"
#include "sccl/comm/request.h"

namespace sccl::api {

// How many groups this thread has open. Apart from Group, which is slower to reach.
inline constinit thread_local int group_depth = 0;

class Group {
 public:
  static Group& OfThisThread();

  // The caller must be using `handle`.
  void Add(scclComm_t handle, Request request);

  // A creation that is running in the background. If it fails or gives no communicator, the end of
  // the group destroys the handle and sets `*result` to null.
  void AddCreation(scclComm_t* result);

  // A refused call makes the whole group's end fail, and none of its calls is made.
  void NoteRefusal(const absl::Status& status) { refusal_.Update(status); }

  scclResult_t End();

 private:
  struct Party {
    scclComm_t handle;
    std::shared_ptr<Communicator> communicator;
  };
  struct Creation {
    scclComm_t handle;
    scclComm_t* result;
  };

  scclResult_t SubmitRequests();

  std::vector<Request> requests_;
  std::vector<Party> parties_;
  std::vector<Creation> creations_;
  absl::Status refusal_;
};

// Waits for `handle`'s creation. Returns the handle, or destroys it and returns null if it has no
// communicator.
absl::StatusOr<scclComm_t> FinishCreation(scclComm_t handle);

// Adds `request` to the open group, or else submits it. The caller must be using `handle`.
absl::Status Dispatch(scclComm_t handle, Request request);

// As Report, for a call that may be in a group.
scclResult_t ReportCallError(std::string_view where, scclComm_t handle, const absl::Status& status);

}  // namespace sccl::api
