// SCCL, NCCL or RCCL behind one table of functions. They share argument lists and the numbers of
// results, types and operators, so sccl.h's types describe all three.
#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "cli/perf/layout.h"
#include "sccl/api/sccl.h"

namespace sccl::bench {

// One collective on float32; reductions are sums.
struct Call {
  perf::Operation operation;
  const float* input;
  float* output;
  size_t count;
  int root;
  int ranks;
  void* stream;
};

class Library {
 public:
  static Library Sccl();
  // A libnccl.so.2 or librccl.so.1, which stays loaded. Starts no GPU runtime.
  static absl::StatusOr<Library> Load(const std::string& path);

  const std::string& name() const { return name_; }  // Such as "NCCL 2.30.7".
  const std::string& path() const { return path_; }  // Empty for SCCL.

  absl::StatusOr<scclUniqueId> MakeId() const;
  // `device` must be current.
  absl::StatusOr<scclComm_t> Join(const scclUniqueId& id, int rank, int ranks, int device) const;
  absl::Status Leave(scclComm_t comm) const;

  // The library's own memory, registered in the way that lets it go fastest. All ranks call this
  // together. The memory lasts as long as the process.
  absl::StatusOr<void*> AllocateRegistered(scclComm_t comm, size_t bytes, int device) const;

  absl::Status Queue(scclComm_t comm, const Call& call) const;
  // Whether what has run so far succeeded.
  absl::Status Health(scclComm_t comm) const;

 private:
  Library() = default;

  absl::Status Check(scclResult_t result, scclComm_t comm) const;
  scclResult_t SendAndReceive(scclComm_t comm, const Call& call) const;

  std::string name_;
  std::string path_;

  // SCCL's take the device as an argument, where the others use the current one.
  std::function<scclResult_t(scclComm_t*, int, scclUniqueId, int, int)> init_rank_;
  std::function<scclResult_t(void**, size_t, int)> mem_alloc_;

  decltype(&scclGetErrorString) error_string_ = nullptr;
  decltype(&scclGetUniqueId) get_unique_id_ = nullptr;
  decltype(&scclCommDestroy) destroy_ = nullptr;
  decltype(&scclCommGetAsyncError) async_error_ = nullptr;
  decltype(&scclAllReduce) all_reduce_ = nullptr;
  decltype(&scclBroadcast) broadcast_ = nullptr;
  decltype(&scclAllGather) all_gather_ = nullptr;
  decltype(&scclReduceScatter) reduce_scatter_ = nullptr;
  decltype(&scclSend) send_ = nullptr;
  decltype(&scclRecv) recv_ = nullptr;
  decltype(&scclGroupStart) group_start_ = nullptr;
  decltype(&scclGroupEnd) group_end_ = nullptr;

  // Older releases lack these, and `mem_alloc_`.
  decltype(&scclGetLastError) last_error_ = nullptr;
  decltype(&scclAlltoAll) all_to_all_ = nullptr;
  decltype(&scclCommRegister) register_ = nullptr;
  scclResult_t (*register_window_)(scclComm_t, void*, size_t, void**, int) = nullptr;
};

}  // namespace sccl::bench
