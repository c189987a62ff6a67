#include "cli/perf/call.h"

#include "sccl/core/types.h"

namespace sccl::perf {
namespace {

// Runs step(0) to step(count - 1) in a group, up to the first failure.
template <typename Step>
scclResult_t Grouped(size_t count, Step step) {
  scclResult_t result = scclGroupStart();
  if (result != scclSuccess) return result;
  for (size_t i = 0; i < count && result == scclSuccess; ++i) result = step(i);
  const scclResult_t end = scclGroupEnd();
  return result != scclSuccess ? result : end;
}

scclResult_t IssueOnce(const Call& call) {
  const Layout& layout = call.layout;
  const void* in = call.input;
  void* out = call.output;
  const size_t count = layout.count;
  const scclDataType_t type = call.type;
  scclComm_t comm = call.comm;
  scclStream_t stream = call.stream;
  switch (call.operation) {
    case Operation::kAllReduce:
      return scclAllReduce(in, out, count, type, call.op, comm, stream);
    case Operation::kReduce:
      return scclReduce(in, out, count, type, call.op, call.root, comm, stream);
    case Operation::kBroadcast:
      return scclBroadcast(in, out, count, type, call.root, comm, stream);
    case Operation::kAllGather:
      return scclAllGather(in, out, count, type, comm, stream);
    case Operation::kAllGatherV:
      return scclAllGatherV(in, count, out, layout.recv_counts.data(), layout.recv_displs.data(),
                            type, comm, stream);
    case Operation::kReduceScatter:
      return scclReduceScatter(in, out, count, type, call.op, comm, stream);
    case Operation::kReduceScatterV:
      return scclReduceScatterV(in, layout.send_counts.data(), layout.send_displs.data(), out,
                                count, type, call.op, comm, stream);
    case Operation::kScatter:
      return scclScatter(in, out, count, type, call.root, comm, stream);
    case Operation::kGather:
      return scclGather(in, out, count, type, call.root, comm, stream);
    case Operation::kAlltoAll:
      return scclAlltoAll(in, out, count, type, comm, stream);
    case Operation::kAlltoAllV:
      return scclAlltoAllV(in, layout.send_counts.data(), layout.send_displs.data(), out,
                           layout.recv_counts.data(), layout.recv_displs.data(), type, comm,
                           stream);
    case Operation::kAlltoAllVC:
      return scclAlltoAllVC(in, layout.matrix.data(), out, type, comm, stream);
    case Operation::kSendRecv:
      return Grouped(call.items.size(), [&](size_t i) {
        const scclSendRecvItem_t& item = call.items[i];
        return item.isSend != 0 ? scclSend(item.buff, count, type, item.peer, comm, stream)
                                : scclRecv(item.buff, count, type, item.peer, comm, stream);
      });
    case Operation::kBatchSendRecv:
      return scclBatchSendRecv(call.items.data(), call.items.size(), comm, stream);
    case Operation::kBarrier:
      break;
  }
  return scclBarrier(comm, stream);
}

}  // namespace

std::vector<scclSendRecvItem_t> ListItems(const Call& call, int rank, int ranks) {
  std::vector<scclSendRecvItem_t> items;
  const size_t count = call.layout.count;
  const auto exchange = [&](int to, int from, size_t block) {
    const size_t offset = block * count * SizeOf(static_cast<DataType>(call.type));
    items.push_back({1, call.input + offset, count, call.type, to, 0});
    items.push_back({0, call.output + offset, count, call.type, from, 0});
  };
  if (call.operation == Operation::kSendRecv) {
    exchange((rank + 1) % ranks, (rank + ranks - 1) % ranks, 0);
  } else if (call.operation == Operation::kBatchSendRecv) {
    for (int peer = 0; peer < ranks; ++peer) exchange(peer, peer, peer);
  }
  return items;
}

scclResult_t Issue(const Call& call, int times) {
  return times == 1 ? IssueOnce(call) : Grouped(times, [&](size_t) { return IssueOnce(call); });
}

}  // namespace sccl::perf
