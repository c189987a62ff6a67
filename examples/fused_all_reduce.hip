// A kernel produces a vector tile by tile, and each tile is summed over the ranks as soon as it is
// written, while the kernel goes on. Each rank needs a GPU of its own:
//
//   sccl run --ranks 2 -- fused_all_reduce

#include <hip/hip_runtime.h>
#include <sccl.h>
#include <sccl_device.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

namespace {

constexpr int kTiles = 16;
constexpr int kBlocks = 8;
constexpr int kThreads = 256;
constexpr int kPerTile = 1 << 18;

void Check(bool ok, const char* why) {
  if (ok) return;
  std::fprintf(stderr, "%s\n", why);
  std::exit(1);
}
void Check(hipError_t error) { Check(error == hipSuccess, hipGetErrorString(error)); }
void Check(scclResult_t result) { Check(result == scclSuccess, scclGetLastError(nullptr)); }

__global__ void Produce(float* data, float value, uint64_t* counters) {
  for (int tile = 0; tile < kTiles; ++tile) {
    for (unsigned i = blockIdx.x * kThreads + threadIdx.x; i < kPerTile; i += kBlocks * kThreads) {
      data[tile * kPerTile + i] = value;
    }
    scclTileArrive(counters, tile);
  }
}

}  // namespace

int main() {
  const char* const rank_text = std::getenv("SCCL_RANK");
  const int rank = rank_text != nullptr ? static_cast<int>(std::strtol(rank_text, nullptr, 10)) : 0;
  Check(hipSetDevice(rank));
  scclComm_t comm = nullptr;
  int ranks = 0;
  Check(scclCommInitFromEnv(&comm, rank));
  Check(scclCommCount(comm, &ranks));

  std::vector<float> result(kTiles * kPerTile);
  float* data = nullptr;
  uint64_t* counters = nullptr;
  hipStream_t compute = nullptr;
  hipStream_t communicate = nullptr;
  Check(hipMalloc(reinterpret_cast<void**>(&data), result.size() * sizeof(float)));
  Check(hipMalloc(reinterpret_cast<void**>(&counters), kTiles * sizeof(uint64_t)));
  Check(hipMemset(counters, 0, kTiles * sizeof(uint64_t)));
  Check(hipStreamCreateWithFlags(&compute, hipStreamNonBlocking));
  Check(hipStreamCreateWithFlags(&communicate, hipStreamNonBlocking));
  Check(hipDeviceSynchronize());

  scclCall_t call = SCCL_CALL_INITIALIZER;
  call.sendbuff = call.recvbuff = data;
  call.count = result.size();
  scclPlan_t plan = nullptr;
  Check(scclPlanCreate(&plan, &call, nullptr, 0, comm));

  // The producer goes first, so that it cannot be queued behind the kernel that waits for it.
  Produce<<<kBlocks, kThreads, 0, compute>>>(data, static_cast<float>(rank + 1), counters);
  Check(hipGetLastError());
  Check(scclPlanLaunchFused(plan, kTiles, counters, /*arrivals=*/kBlocks, communicate));
  Check(hipStreamSynchronize(communicate));

  Check(hipMemcpy(result.data(), data, result.size() * sizeof(float), hipMemcpyDeviceToHost));
  Check(scclPlanDestroy(plan));
  Check(scclCommDestroy(comm));  // Returns the error, if the call has failed.
  const auto sum = static_cast<float>(ranks * (ranks + 1)) / 2;
  const size_t wrong = result.size() - std::count(result.begin(), result.end(), sum);
  std::printf("rank %d: %zu of %zu elements are wrong\n", rank, wrong, result.size());
  return wrong == 0 ? 0 : 1;
}
