// A tensor-parallel matrix product. Each rank holds a slice of the inner dimension, and a tile of
// its partial product is all-reduced while it computes the next.
//
//   sccl run --ranks 4 -- ./matmul_all_reduce

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <sccl.hpp>
#include <vector>

namespace {

constexpr size_t kRows = 64;
constexpr size_t kColumns = 96;
constexpr size_t kInnerPerRank = 32;
constexpr int kTiles = 8;  // It divides kRows, so a tile is whole rows.

float Left(size_t row, size_t inner) { return static_cast<float>((row + inner) % 5); }
float Right(size_t inner, size_t column) { return static_cast<float>((inner * column) % 3); }

float Dot(size_t row, size_t column, size_t first, size_t end) {
  float sum = 0;
  for (size_t inner = first; inner < end; ++inner) sum += Left(row, inner) * Right(inner, column);
  return sum;
}

void Check(const sccl::Status& status) {
  if (status.ok()) return;
  std::fprintf(stderr, "%s\n", status.message().c_str());
  std::exit(EXIT_FAILURE);
}

}  // namespace

int main() {
  auto comm = sccl::Comm::FromEnv();
  auto stream = sccl::Stream::Create();
  Check(comm.status());
  Check(stream.status());

  std::vector<float> product(kRows * kColumns);
  scclCall_t call = SCCL_CALL_INITIALIZER;
  call.operation = scclOpAllReduce;
  call.sendbuff = call.recvbuff = product.data();
  call.count = product.size();
  auto plan = comm->Prepare(call);
  Check(plan.status());

  Check(plan->LaunchTiled(kTiles, stream->get()));
  const size_t first = comm->rank() * kInnerPerRank;
  const size_t tile_size = product.size() / kTiles;
  for (int tile = 0; tile < kTiles; ++tile) {
    for (size_t i = tile * tile_size; i < (tile + 1) * tile_size; ++i) {
      product[i] = Dot(i / kColumns, i % kColumns, first, first + kInnerPerRank);
    }
    Check(plan->MarkReady(tile));
  }
  Check(stream->Wait());

  const size_t inner = comm->size() * kInnerPerRank;
  size_t wrong = 0;
  for (size_t i = 0; i < product.size(); ++i) {
    if (product[i] != Dot(i / kColumns, i % kColumns, 0, inner)) ++wrong;
  }
  if (comm->rank() == 0) std::printf("%zu of %zu elements are wrong\n", wrong, product.size());
  return wrong == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
