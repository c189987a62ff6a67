// NCCL's binary interface on host memory, written naively and without SCCL. Its ranks must descend
// from the process that loaded it. FAKE_NCCL_FAULT makes the last rank misbehave:
//
//   flip      one bit of each all-gather's last element is wrong
//   stale     outputs are written only in the first six calls
//   slow      each call takes 2 ms longer
//   error     the communicator reports an asynchronous error
//   kill      the process dies in its first call
//   hang      the first call never returns

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <string_view>
#include <thread>

namespace {

constexpr int kMaxRanks = 4;
constexpr size_t kMaxCount = 1 << 16;
constexpr int kFloat32 = 7, kSum = 0;
constexpr int kSuccess = 0, kInvalidArgument = 4, kInvalidUsage = 5, kRemoteError = 6;

struct UniqueId {
  char internal[128];
};

struct World {
  std::atomic<int> arrivals;
  float inputs[kMaxRanks][kMaxCount];
};

World* const world = static_cast<World*>(
    mmap(nullptr, sizeof(World), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0));

struct Comm {
  bool Has(std::string_view fault) const {
    const char* const chosen = std::getenv("FAKE_NCCL_FAULT");
    return rank == ranks - 1 && chosen != nullptr && chosen == fault;
  }

  void Meet() {
    ++world->arrivals;
    for (expected_arrivals += ranks; world->arrivals < expected_arrivals;) {
      std::this_thread::yield();
    }
  }

  // Publishes the input, and then sets each output[i] to element(i).
  template <class Element>
  int Exchange(const float* input, size_t inputs, float* output, size_t outputs, int type,
               Element element) {
    if (type != kFloat32 || inputs > kMaxCount) return kInvalidArgument;
    std::copy_n(input, inputs, world->inputs[rank]);
    Meet();
    if (++calls <= 6 || !Has("stale")) {
      for (size_t i = 0; i < outputs; ++i) output[i] = element(i);
    }
    Meet();
    if (Has("slow")) usleep(2000);
    if (Has("kill")) raise(SIGKILL);
    while (Has("hang")) pause();
    return kSuccess;
  }

  float Sum(size_t i) const {
    float sum = 0;
    for (int peer = 0; peer < ranks; ++peer) sum += world->inputs[peer][i];
    return sum;
  }

  int rank;
  int ranks;
  int expected_arrivals = 0;
  int calls = 0;
};

// The only group that is understood is an all-to-all of adjacent blocks.
thread_local struct {
  Comm* comm;
  const float* sends[kMaxRanks];
  float* receives[kMaxRanks];
  size_t count;
  int type;
} group;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int ncclGetVersion(int* version) {
  *version = 22703;
  return kSuccess;
}

const char* ncclGetErrorString(int result) {
  return result == kRemoteError ? "remote process exited" : "invalid usage";
}

int ncclGetUniqueId(UniqueId* id) {
  world->arrivals = 0;
  std::ranges::fill(id->internal, 'x');
  return kSuccess;
}

// The benchmark's stand-in has two GPUs.
int ncclCommInitRank(Comm** comm, int ranks, UniqueId id, int rank) {
  if (ranks > kMaxRanks || std::ranges::count(id.internal, 'x') != 128) return kInvalidArgument;
  const char* const sharing = std::getenv("NCCL_MULTI_RANK_GPU_ENABLE");
  if (ranks > 2 && (sharing == nullptr || *sharing != '1')) return kInvalidUsage;
  *comm = new Comm{rank, ranks};
  return kSuccess;
}

int ncclCommDestroy(Comm* comm) {
  delete comm;
  return kSuccess;
}

int ncclCommGetAsyncError(Comm* comm, int* error) {
  *error = comm->Has("error") ? kRemoteError : kSuccess;
  return kSuccess;
}

int ncclMemAlloc(void** memory, size_t bytes) {
  *memory = std::calloc(bytes, 1);
  return kSuccess;
}

int ncclCommWindowRegister(Comm*, void*, size_t bytes, void** window, int flags) {
  *window = nullptr;
  return bytes % 4096 == 0 && flags == 1 ? kSuccess : kInvalidArgument;
}

int ncclCommRegister(Comm*, void* memory, size_t, void** handle) {
  *handle = memory;
  return kSuccess;
}

int ncclAllReduce(const float* input, float* output, size_t count, int type, int op, Comm* comm,
                  void*) {
  if (op != kSum) return kInvalidArgument;
  return comm->Exchange(input, count, output, count, type, [&](size_t i) { return comm->Sum(i); });
}

int ncclReduceScatter(const float* input, float* output, size_t count, int type, int op, Comm* comm,
                      void*) {
  if (op != kSum) return kInvalidArgument;
  return comm->Exchange(input, count * comm->ranks, output, count, type,
                        [&](size_t i) { return comm->Sum(comm->rank * count + i); });
}

int ncclBroadcast(const float* input, float* output, size_t count, int type, int root, Comm* comm,
                  void*) {
  return comm->Exchange(input, count, output, count, type,
                        [&](size_t i) { return world->inputs[root][i]; });
}

int ncclAllGather(const float* input, float* output, size_t count, int type, Comm* comm, void*) {
  const size_t all = count * comm->ranks;
  const int result = comm->Exchange(input, count, output, all, type,
                                    [&](size_t i) { return world->inputs[i / count][i % count]; });
  if (comm->Has("flip")) *reinterpret_cast<char*>(&output[all - 1]) ^= 1;
  return result;
}

int ncclGroupStart() {
  group = {};
  return kSuccess;
}

int ncclSend(const float* input, size_t count, int type, int peer, Comm* comm, void*) {
  group.comm = comm;
  group.sends[peer] = input;
  group.count = count;
  group.type = type;
  return kSuccess;
}

int ncclRecv(float* output, size_t, int, int peer, Comm*, void*) {
  group.receives[peer] = output;
  return kSuccess;
}

int ncclGroupEnd() {
  Comm* const comm = group.comm;
  const size_t count = group.count;
  for (int peer = 0; peer < comm->ranks; ++peer) {
    if (group.sends[peer] != group.sends[0] + peer * count ||
        group.receives[peer] != group.receives[0] + peer * count) {
      return kInvalidUsage;
    }
  }
  const size_t all = count * comm->ranks;
  return comm->Exchange(group.sends[0], all, group.receives[0], all, group.type, [&](size_t i) {
    return world->inputs[i / count][comm->rank * count + i % count];
  });
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
