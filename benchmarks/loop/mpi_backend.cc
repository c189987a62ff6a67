// MPI's default error handler ends the job, so no result needs checking here.
#include <mpi.h>

#include <vector>

#include "benchmarks/loop/backend.h"

namespace sccl::bench::backend {
namespace {

using perf::Operation;

World world;
int next, previous;
std::vector<int> send_counts, send_displs, recv_counts, recv_displs;
std::vector<MPI_Request> requests;

void SendRecv(const Call& call, int count) {
  const auto send = [&] { MPI_Send(call.input, count, MPI_FLOAT, next, 0, MPI_COMM_WORLD); };
  const auto receive = [&] {
    MPI_Recv(call.output, count, MPI_FLOAT, previous, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  };
  if (!call.ping_pong) {
    MPI_Sendrecv(call.input, count, MPI_FLOAT, next, 0, call.output, count, MPI_FLOAT, previous, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  } else if (world.rank == 0) {
    send();
    receive();
  } else {
    receive();
    send();
  }
}

void BatchSendRecv(const Call& call, int count) {
  const size_t block = count * sizeof(float);
  for (int peer = 0; peer < world.ranks; ++peer) {
    MPI_Irecv(call.output + peer * block, count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD,
              &requests[peer]);
  }
  // Itself last, so that the local copy overlaps the peers' transfers.
  for (int step = 1; step <= world.ranks; ++step) {
    const int peer = (world.rank + step) % world.ranks;
    MPI_Isend(call.input + peer * block, count, MPI_FLOAT, peer, 0, MPI_COMM_WORLD,
              &requests[world.ranks + peer]);
  }
  MPI_Waitall(2 * world.ranks, requests.data(), MPI_STATUSES_IGNORE);
}

}  // namespace

World Start() {
  MPI_Init(nullptr, nullptr);
  MPI_Comm_rank(MPI_COMM_WORLD, &world.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &world.ranks);
  next = (world.rank + 1) % world.ranks;
  previous = (world.rank + world.ranks - 1) % world.ranks;
  requests.resize(2 * world.ranks);
  return world;
}

void Stop() { MPI_Finalize(); }

void* Allocate(size_t bytes) {
  void* memory;
  MPI_Alloc_mem(static_cast<MPI_Aint>(bytes), MPI_INFO_NULL, &memory);
  return memory;
}

std::byte* Prepare(const Call& call) {
  if (call.type != Type::kFloat32) Die("the MPI back end has float32 only");
  const perf::Layout& layout = *call.layout;
  send_counts.assign(layout.send_counts.begin(), layout.send_counts.end());
  send_displs.assign(layout.send_displs.begin(), layout.send_displs.end());
  recv_counts.assign(layout.recv_counts.begin(), layout.recv_counts.end());
  recv_displs.assign(layout.recv_displs.begin(), layout.recv_displs.end());
  // In place, MPI leaves a rank's block at the front of the buffer.
  return call.in_place && call.operation == Operation::kReduceScatter ? call.input : call.output;
}

void Run(const Call& call, int root) {
  const MPI_Comm comm = MPI_COMM_WORLD;
  const MPI_Datatype type = MPI_FLOAT;
  const int count = static_cast<int>(call.layout->count);
  const bool root_in_place = call.in_place && root == world.rank;
  const void* in = call.in_place ? MPI_IN_PLACE : call.input;
  const void* rooted_in = root_in_place ? MPI_IN_PLACE : call.input;
  void* out = call.output;
  switch (call.operation) {
    case Operation::kAllReduce:
      MPI_Allreduce(in, out, count, type, MPI_SUM, comm);
      break;
    case Operation::kReduce:
      MPI_Reduce(rooted_in, root == world.rank ? out : nullptr, count, type, MPI_SUM, root, comm);
      break;
    case Operation::kBroadcast:
      MPI_Bcast(out, count, type, root, comm);
      break;
    case Operation::kAllGather:
      MPI_Allgather(in, count, type, out, count, type, comm);
      break;
    case Operation::kAllGatherV:
      MPI_Allgatherv(in, count, type, out, recv_counts.data(), recv_displs.data(), type, comm);
      break;
    case Operation::kReduceScatter:
      MPI_Reduce_scatter_block(in, call.in_place ? call.input : out, count, type, MPI_SUM, comm);
      break;
    case Operation::kReduceScatterV:
      MPI_Reduce_scatter(in, out, send_counts.data(), type, MPI_SUM, comm);
      break;
    case Operation::kScatter:
      MPI_Scatter(call.input, count, type, root_in_place ? MPI_IN_PLACE : out, count, type, root,
                  comm);
      break;
    case Operation::kGather:
      MPI_Gather(rooted_in, count, type, out, count, type, root, comm);
      break;
    case Operation::kAlltoAll:
      MPI_Alltoall(in, count, type, out, count, type, comm);
      break;
    case Operation::kAlltoAllV:
    case Operation::kAlltoAllVC:
      MPI_Alltoallv(in, send_counts.data(), send_displs.data(), type, out, recv_counts.data(),
                    recv_displs.data(), type, comm);
      break;
    case Operation::kSendRecv:
      SendRecv(call, count);
      break;
    case Operation::kBatchSendRecv:
      BatchSendRecv(call, count);
      break;
    case Operation::kBarrier:
      MPI_Barrier(comm);
      break;
  }
}

}  // namespace sccl::bench::backend
