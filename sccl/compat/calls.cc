// Collectives, sends and receives, and the operators that they take.

#include <algorithm>
#include <cstring>

#include "sccl/compat/gpu.h"
#include "sccl/compat/group.h"
#include "sccl/compat/nccl_api.h"

namespace sccl::compat {
namespace {

// NCCL's two 8-bit floats mean whichever encodings the GPU has. That matters to arithmetic alone.
scclDataType_t TypeOn(scclComm_t comm, scclDataType_t type) {
  int gpu = 0;
  if ((type != scclFloat8e4m3 && type != scclFloat8e5m2) ||
      scclCommCuDevice(comm, &gpu) != scclSuccess || !HasFnuzFloats(gpu)) {
    return type;
  }
  return type == scclFloat8e4m3 ? scclFloat8e4m3fnuz : scclFloat8e5m2fnuz;
}

// Has `call` make a reduction, given SCCL's type and operator. This rank gets `count` elements.
template <class Call>
scclResult_t Reduce(void* out, size_t count, scclDataType_t type, scclRedOp_t op, scclComm_t comm,
                    scclStream_t stream, Call call) {
  if (op != scclAvg || type > scclUint64) return call(TypeOn(comm, type), op);
  const scclResult_t result = call(type, scclSum);
  return result != scclSuccess || count == 0 ? result : AfterSum({out, count, type, comm, stream});
}

// Tuning is a hint, but an event and an algorithm that is insisted on are not.
scclResult_t CheckOptions(const char* function, const ncclCollConfig* given) {
  if (given == nullptr) return scclSuccess;
  if (given->magic != SCCL_CONFIG_MAGIC) {
    return Refuse(function, absl::InvalidArgumentError(
                                "config does not start from NCCL_COLLCONFIG_INITIALIZER"));
  }
  ncclCollConfig options{};
  std::memcpy(&options, given, std::min(given->size, sizeof(options)));
  if (options.launch_event != nullptr) return RefuseAsUnsupported(function, "launch event");
  const bool insists = options.algorithms != nullptr && *options.algorithms != '\0' &&
                       options.insists_on_algorithms != 0;
  return insists ? RefuseAsUnsupported(function, "algorithm of NCCL's") : scclSuccess;
}

}  // namespace
}  // namespace sccl::compat

namespace compat = sccl::compat;

scclResult_t ncclAllReduce(const void* in, void* out, size_t count, scclDataType_t type,
                           scclRedOp_t op, scclComm_t comm, scclStream_t stream) {
  return compat::Reduce(out, count, type, op, comm, stream, [&](auto... how) {
    return scclAllReduce(in, out, count, how..., comm, stream);
  });
}

scclResult_t ncclReduceScatter(const void* in, void* out, size_t count, scclDataType_t type,
                               scclRedOp_t op, scclComm_t comm, scclStream_t stream) {
  return compat::Reduce(out, count, type, op, comm, stream, [&](auto... how) {
    return scclReduceScatter(in, out, count, how..., comm, stream);
  });
}

scclResult_t ncclReduce(const void* in, void* out, size_t count, scclDataType_t type,
                        scclRedOp_t op, int root, scclComm_t comm, scclStream_t stream) {
  int rank = root;
  if (op == scclAvg) scclCommUserRank(comm, &rank);
  return compat::Reduce(out, rank == root ? count : 0, type, op, comm, stream, [&](auto... how) {
    return scclReduce(in, out, count, how..., root, comm, stream);
  });
}

scclResult_t ncclAllGather(const void* in, void* out, size_t count, scclDataType_t type,
                           scclComm_t comm, scclStream_t stream) {
  return scclAllGather(in, out, count, type, comm, stream);
}

scclResult_t ncclAlltoAll(const void* in, void* out, size_t count, scclDataType_t type,
                          scclComm_t comm, scclStream_t stream) {
  return scclAlltoAll(in, out, count, type, comm, stream);
}

scclResult_t ncclAllToAll(const void* in, void* out, size_t count, scclDataType_t type,
                          scclComm_t comm, scclStream_t stream) {
  return scclAlltoAll(in, out, count, type, comm, stream);
}

scclResult_t ncclAllToAllv(const void* in, const size_t* in_counts, const size_t* in_offsets,
                           void* out, const size_t* out_counts, const size_t* out_offsets,
                           scclDataType_t type, scclComm_t comm, scclStream_t stream) {
  return scclAlltoAllV(in, in_counts, in_offsets, out, out_counts, out_offsets, type, comm, stream);
}

scclResult_t ncclBroadcast(const void* in, void* out, size_t count, scclDataType_t type, int root,
                           scclComm_t comm, scclStream_t stream) {
  return scclBroadcast(in, out, count, type, root, comm, stream);
}

scclResult_t ncclBcast(void* buffer, size_t count, scclDataType_t type, int root, scclComm_t comm,
                       scclStream_t stream) {
  return scclBcast(buffer, count, type, root, comm, stream);
}

scclResult_t ncclGather(const void* in, void* out, size_t count, scclDataType_t type, int root,
                        scclComm_t comm, scclStream_t stream) {
  return scclGather(in, out, count, type, root, comm, stream);
}

scclResult_t ncclScatter(const void* in, void* out, size_t count, scclDataType_t type, int root,
                         scclComm_t comm, scclStream_t stream) {
  return scclScatter(in, out, count, type, root, comm, stream);
}

scclResult_t ncclSend(const void* in, size_t count, scclDataType_t type, int peer, scclComm_t comm,
                      scclStream_t stream) {
  return scclSend(in, count, type, peer, comm, stream);
}

scclResult_t ncclRecv(void* out, size_t count, scclDataType_t type, int peer, scclComm_t comm,
                      scclStream_t stream) {
  return scclRecv(out, count, type, peer, comm, stream);
}

scclResult_t ncclRedOpCreatePreMulSum(scclRedOp_t* op, void* scalar, scclDataType_t type,
                                      scclScalarResidence_t residence, scclComm_t comm) {
  return scclRedOpCreatePreMulSum(op, scalar, compat::TypeOn(comm, type), residence, comm);
}

scclResult_t ncclRedOpDestroy(scclRedOp_t op, scclComm_t comm) {
  return scclRedOpDestroy(op, comm);
}

SCCL_PROFILER_TWIN(ncclAllReduce);
SCCL_PROFILER_TWIN(ncclReduceScatter);
SCCL_PROFILER_TWIN(ncclReduce);
SCCL_PROFILER_TWIN(ncclAllGather);
SCCL_PROFILER_TWIN(ncclAlltoAll);
SCCL_PROFILER_TWIN(ncclAllToAll);
SCCL_PROFILER_TWIN(ncclAllToAllv);
SCCL_PROFILER_TWIN(ncclBroadcast);
SCCL_PROFILER_TWIN(ncclBcast);
SCCL_PROFILER_TWIN(ncclGather);
SCCL_PROFILER_TWIN(ncclScatter);
SCCL_PROFILER_TWIN(ncclSend);
SCCL_PROFILER_TWIN(ncclRecv);
SCCL_PROFILER_TWIN(ncclRedOpCreatePreMulSum);
SCCL_PROFILER_TWIN(ncclRedOpDestroy);

// Defines the form of collective `name` that also takes options. The rest are the declarations of
// its arguments between the count and the communicator, whose names are `middle`.
#define SCCL_WITH_OPTIONS(name, middle, ...)                                                 \
  extern "C" scclResult_t name##Config(const void* in, void* out, size_t count, __VA_ARGS__, \
                                       scclComm_t comm, scclStream_t stream,                 \
                                       const ncclCollConfig* options) {                      \
    const scclResult_t checked = compat::CheckOptions(__func__, options);                    \
    return checked != scclSuccess ? checked                                                  \
                                  : name(in, out, count, SCCL_BARE middle, comm, stream);    \
  }                                                                                          \
  SCCL_PROFILER_TWIN(name##Config)
#define SCCL_BARE(...) __VA_ARGS__

SCCL_WITH_OPTIONS(ncclAllReduce, (type, op), scclDataType_t type, scclRedOp_t op);
SCCL_WITH_OPTIONS(ncclReduceScatter, (type, op), scclDataType_t type, scclRedOp_t op);
SCCL_WITH_OPTIONS(ncclReduce, (type, op, root), scclDataType_t type, scclRedOp_t op, int root);
SCCL_WITH_OPTIONS(ncclAllGather, (type), scclDataType_t type);
SCCL_WITH_OPTIONS(ncclAlltoAll, (type), scclDataType_t type);
SCCL_WITH_OPTIONS(ncclBroadcast, (type, root), scclDataType_t type, int root);
SCCL_WITH_OPTIONS(ncclGather, (type, root), scclDataType_t type, int root);
SCCL_WITH_OPTIONS(ncclScatter, (type, root), scclDataType_t type, int root);
