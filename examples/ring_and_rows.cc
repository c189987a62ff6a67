// Passes a value round a ring, then sums within rows of two ranks, on a host stream.
//
//   sccl run --ranks 4 -- ./ring_and_rows

#include <array>
#include <cstdio>
#include <cstdlib>
#include <sccl.hpp>

namespace {

void Check(const sccl::Status& status) {
  if (status.ok()) return;
  std::fprintf(stderr, "%s\n", status.message().c_str());
  std::exit(EXIT_FAILURE);
}

}  // namespace

int main() {
  auto world = sccl::Comm::FromEnv();
  Check(world.status());
  const int rank = world->rank();
  const int size = world->size();

  // In a group, sends and receives progress together, so their order cannot deadlock.
  const std::array mine = {10 * rank};
  std::array received = {0};
  Check(sccl::Group([&] {
    Check(world->Send(mine, (rank + 1) % size));
    Check(world->Recv(received, (rank + size - 1) % size));
  }));

  auto row = world->Split(/*color=*/rank / 2, /*key=*/rank);
  auto stream = sccl::Stream::Create();
  Check(row.status());
  Check(stream.status());
  std::array sum = {0};
  Check(row->AllReduce(received, sum, scclSum, stream->get()));
  // This thread is free until it waits.
  Check(stream->Wait());
  if (rank == 0) std::printf("rank 0 received %d, and its row %d\n", received[0], sum[0]);
  return EXIT_SUCCESS;
}
