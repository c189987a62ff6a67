// Linked in place of scclAllReduce: flips one bit of rank 1's result.
#include "sccl/api/sccl.h"

// NOLINTBEGIN: the linker's --wrap chooses these names.
extern "C" decltype(scclAllReduce) __real_scclAllReduce;

extern "C" scclResult_t __wrap_scclAllReduce(const void* input, void* output, size_t count,
                                             scclDataType_t type, scclRedOp_t op, scclComm_t comm,
                                             scclStream_t stream) {
  const scclResult_t result = __real_scclAllReduce(input, output, count, type, op, comm, stream);
  int rank = 0;
  scclCommUserRank(comm, &rank);
  if (rank == 1 && count > 0) static_cast<unsigned char*>(output)[count - 1] ^= 1;
  return result;
}
// NOLINTEND
