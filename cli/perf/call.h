// One call of the C API, ready to be made many times.
#pragma once

#include <cstddef>
#include <vector>

#include "cli/perf/layout.h"
#include "sccl/api/sccl.h"

namespace sccl::perf {

struct Call {
  Operation operation;
  Layout layout;
  std::byte* input;
  std::byte* output;
  scclDataType_t type;
  scclRedOp_t op;
  int root;
  scclComm_t comm;
  scclStream_t stream;
  std::vector<scclSendRecvItem_t> items;  // From ListItems.
};

// The sends and receives of kSendRecv and kBatchSendRecv; none for the others.
std::vector<scclSendRecvItem_t> ListItems(const Call& call, int rank, int ranks);

// Makes the call `times` times, as one group if that is more than once.
scclResult_t Issue(const Call& call, int times);

}  // namespace sccl::perf
