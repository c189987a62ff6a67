#include <sccl.h>

#include <vector>

#include "benchmarks/loop/backend.h"

namespace sccl::bench::backend {
namespace {

using perf::Operation;

scclComm_t comm = nullptr;
World world;
scclDataType_t type;
int next, previous;
std::vector<scclSendRecvItem_t> items;

void Check(scclResult_t result) {
  if (result != scclSuccess) Die(scclGetLastError(comm));
}

void SendRecv(const Call& call) {
  const auto send = [&] { Check(scclSend(call.input, call.layout->count, type, next, comm, {})); };
  const auto receive = [&] {
    Check(scclRecv(call.output, call.layout->count, type, previous, comm, {}));
  };
  if (!call.ping_pong) {
    Check(scclGroupStart());
    send();
    receive();
    Check(scclGroupEnd());
  } else if (world.rank == 0) {
    send();
    receive();
  } else {
    receive();
    send();
  }
}

}  // namespace

World Start() {
  Check(scclCommInitFromEnv(&comm, SCCL_HOST));
  Check(scclCommUserRank(comm, &world.rank));
  Check(scclCommCount(comm, &world.ranks));
  next = (world.rank + 1) % world.ranks;
  previous = (world.rank + world.ranks - 1) % world.ranks;
  return world;
}

void Stop() {
  if (scclCommDestroy(comm) != scclSuccess) Die(scclGetLastError(nullptr));
}

void* Allocate(size_t bytes) {
  void* memory;
  void* registration;
  Check(scclMemAlloc(&memory, bytes, SCCL_HOST));
  Check(scclCommRegister(comm, memory, bytes, &registration));
  return memory;
}

std::byte* Prepare(const Call& call) {
  type = call.type == Type::kFloat32   ? scclFloat32
         : call.type == Type::kFloat16 ? scclFloat16
                                       : scclBfloat16;
  items.clear();
  if (call.operation == Operation::kBatchSendRecv) {
    const size_t count = call.layout->count;
    const size_t block = count * (call.type == Type::kFloat32 ? 4 : 2);
    for (int peer = 0; peer < world.ranks; ++peer) {
      items.push_back({0, call.output + peer * block, count, type, peer, 0});
      items.push_back({1, call.input + peer * block, count, type, peer, 0});
    }
  }
  return call.output;
}

void Run(const Call& call, int root) {
  const perf::Layout& layout = *call.layout;
  const void* in = call.input;
  void* out = call.output;
  const size_t count = layout.count;
  switch (call.operation) {
    case Operation::kAllReduce:
      return Check(scclAllReduce(in, out, count, type, scclSum, comm, nullptr));
    case Operation::kReduce:
      return Check(scclReduce(in, out, count, type, scclSum, root, comm, nullptr));
    case Operation::kBroadcast:
      return Check(scclBcast(out, count, type, root, comm, nullptr));
    case Operation::kAllGather:
      return Check(scclAllGather(in, out, count, type, comm, nullptr));
    case Operation::kAllGatherV:
      return Check(scclAllGatherV(in, count, out, layout.recv_counts.data(),
                                  layout.recv_displs.data(), type, comm, nullptr));
    case Operation::kReduceScatter:
      return Check(scclReduceScatter(in, out, count, type, scclSum, comm, nullptr));
    case Operation::kReduceScatterV:
      return Check(scclReduceScatterV(in, layout.send_counts.data(), layout.send_displs.data(), out,
                                      count, type, scclSum, comm, nullptr));
    case Operation::kScatter:
      return Check(scclScatter(in, out, count, type, root, comm, nullptr));
    case Operation::kGather:
      return Check(scclGather(in, out, count, type, root, comm, nullptr));
    case Operation::kAlltoAll:
      return Check(scclAlltoAll(in, out, count, type, comm, nullptr));
    case Operation::kAlltoAllV:
      return Check(scclAlltoAllV(in, layout.send_counts.data(), layout.send_displs.data(), out,
                                 layout.recv_counts.data(), layout.recv_displs.data(), type, comm,
                                 nullptr));
    case Operation::kAlltoAllVC:
      return Check(scclAlltoAllVC(in, layout.matrix.data(), out, type, comm, nullptr));
    case Operation::kSendRecv:
      return SendRecv(call);
    case Operation::kBatchSendRecv:
      return Check(scclBatchSendRecv(items.data(), items.size(), comm, nullptr));
    case Operation::kBarrier:
      return Check(scclBarrier(comm, nullptr));
  }
}

}  // namespace sccl::bench::backend
