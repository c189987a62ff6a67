// NCCL's and RCCL's functions that SCCL can carry out. Programs compile against their vendor's
// header; SCCL's types have the same layouts and numbers.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sccl/api/sccl.h"

// Gives a function its twin for profilers, which interpose on `name` and call `pname`.
#define SCCL_PROFILER_TWIN(name) extern "C" [[gnu::alias(#name)]] decltype(name) p##name

// NOLINTBEGIN(readability-identifier-naming)

// The fields of scclConfig_t before `settings`. Older programs pass fewer, and newer ones more.
struct ncclConfig;

// One collective's options. Older programs pass fewer.
struct ncclCollConfig {
  size_t size;
  unsigned magic;
  unsigned version;
  void* extensions;
  int block_hints[4];
  const char* algorithms;
  int insists_on_algorithms;
  int block_policy;
  uint64_t profiler_tag;
  void* launch_event;
};

extern "C" {

scclResult_t ncclGetVersion(int* version);
const char* ncclGetErrorString(scclResult_t result);
const char* ncclGetLastError(scclComm_t comm);

scclResult_t ncclGetUniqueId(scclUniqueId* id);
scclResult_t ncclCommGetUniqueId(scclComm_t comm, scclUniqueId* id);
scclResult_t ncclCommInitRank(scclComm_t* comm, int ranks, scclUniqueId id, int rank);
scclResult_t ncclCommInitRankConfig(scclComm_t* comm, int ranks, scclUniqueId id, int rank,
                                    const ncclConfig* config);
scclResult_t ncclCommInitRankScalable(scclComm_t* comm, int ranks, int rank, int id_count,
                                      const scclUniqueId* ids, const ncclConfig* config);
scclResult_t ncclCommInitAll(scclComm_t* comms, int ranks, const int* devices);
scclResult_t ncclCommSplit(scclComm_t comm, int color, int key, scclComm_t* child,
                           const ncclConfig* config);
scclResult_t ncclCommShrink(scclComm_t comm, const int* excluded, int excluded_count,
                            scclComm_t* child, const ncclConfig* config, int flags);
scclResult_t ncclCommGrow(scclComm_t comm, int ranks, const scclUniqueId* id, int rank,
                          scclComm_t* child, const ncclConfig* config);

scclResult_t ncclCommFinalize(scclComm_t comm);
scclResult_t ncclCommDestroy(scclComm_t comm);
scclResult_t ncclCommAbort(scclComm_t comm);
scclResult_t ncclCommRevoke(scclComm_t comm, int flags);
scclResult_t ncclCommGetAsyncError(scclComm_t comm, scclResult_t* error);
scclResult_t ncclCommCount(scclComm_t comm, int* ranks);
scclResult_t ncclCommUserRank(scclComm_t comm, int* rank);
scclResult_t ncclCommCuDevice(scclComm_t comm, int* device);

scclResult_t ncclMemAlloc(void** memory, size_t bytes);
scclResult_t ncclMemFree(void* memory);
scclResult_t ncclCommRegister(scclComm_t comm, void* buffer, size_t bytes, void** handle);
scclResult_t ncclCommDeregister(scclComm_t comm, void* handle);
scclResult_t ncclCommWindowRegister(scclComm_t comm, void* buffer, size_t bytes, void** window,
                                    int flags);
scclResult_t ncclCommWindowDeregister(scclComm_t comm, void* window);
scclResult_t ncclRedOpCreatePreMulSum(scclRedOp_t* op, void* scalar, scclDataType_t type,
                                      scclScalarResidence_t residence, scclComm_t comm);
scclResult_t ncclRedOpDestroy(scclRedOp_t op, scclComm_t comm);

scclResult_t ncclGroupStart();
scclResult_t ncclGroupEnd();
scclResult_t ncclGroupSimulateEnd(void* estimate);

using ncclReduction = scclResult_t(const void* in, void* out, size_t count, scclDataType_t type,
                                   scclRedOp_t op, scclComm_t comm, scclStream_t stream);
using ncclExchange = scclResult_t(const void* in, void* out, size_t count, scclDataType_t type,
                                  scclComm_t comm, scclStream_t stream);
using ncclRooted = scclResult_t(const void* in, void* out, size_t count, scclDataType_t type,
                                int root, scclComm_t comm, scclStream_t stream);
ncclReduction ncclAllReduce, ncclReduceScatter;
ncclExchange ncclAllGather, ncclAlltoAll;
ncclRooted ncclBroadcast, ncclGather, ncclScatter;
scclResult_t ncclReduce(const void* in, void* out, size_t count, scclDataType_t type,
                        scclRedOp_t op, int root, scclComm_t comm, scclStream_t stream);
scclResult_t ncclBcast(void* buffer, size_t count, scclDataType_t type, int root, scclComm_t comm,
                       scclStream_t stream);
scclResult_t ncclSend(const void* in, size_t count, scclDataType_t type, int peer, scclComm_t comm,
                      scclStream_t stream);
scclResult_t ncclRecv(void* out, size_t count, scclDataType_t type, int peer, scclComm_t comm,
                      scclStream_t stream);

// RCCL's.
ncclExchange ncclAllToAll;
scclResult_t ncclAllToAllv(const void* in, const size_t* in_counts, const size_t* in_offsets,
                           void* out, const size_t* out_counts, const size_t* out_offsets,
                           scclDataType_t type, scclComm_t comm, scclStream_t stream);

}  // extern "C"

// NOLINTEND(readability-identifier-naming)
