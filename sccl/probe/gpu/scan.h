// The kernel that summarises a buffer on a GPU. It waits for nothing outside its own block.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sccl/core/arithmetic.h"
#include "sccl/probe/summary.h"

#if defined(__HIP__) || defined(__CUDACC__)
#define SCCL_PROBE_DEVICE __attribute__((device))
#else
#define SCCL_PROBE_DEVICE
#endif

namespace sccl::probe {

inline constexpr int kScanThreads = 256;

// The kernel's parameter.
struct Scan {
  const std::byte* data;  // Aligned to its type.
  uint64_t count;
  Summary* parts;  // One for each block.
  DataType type;
};

// As device::Launch wants it. Set before main by the one backend that is linked in.
inline const void* scan_kernel = nullptr;

// Thread `self` of `threads` takes every so many runs of 16 bytes, and of the elements around them.
template <class T>
SCCL_PROBE_DEVICE Summary ScanShare(const Scan& scan, uint64_t self, uint64_t threads) {
  constexpr uint64_t kLanes = 16 / sizeof(T);
  struct alignas(16) Vector {
    T at[kLanes];
  };
  const auto* const elements = reinterpret_cast<const T*>(scan.data);
  const uint64_t to_boundary = -reinterpret_cast<uintptr_t>(scan.data) % 16 / sizeof(T);
  const uint64_t head = to_boundary < scan.count ? to_boundary : scan.count;
  const uint64_t vectors = (scan.count - head) / kLanes;
  Summary summary = Summary::Empty();
  for (uint64_t i = self; i < vectors; i += threads) {
    const Vector vector = reinterpret_cast<const Vector*>(elements + head)[i];
    for (uint64_t lane = 0; lane < kLanes; ++lane) {
      summary.Add(static_cast<double>(Widen(vector.at[lane])), head + i * kLanes + lane);
    }
  }
  for (uint64_t i = self; i < scan.count - vectors * kLanes; i += threads) {
    const uint64_t at = i < head ? i : i + vectors * kLanes;
    summary.Add(static_cast<double>(Widen(elements[at])), at);
  }
  return summary;
}

// A block has a power of two of threads, and `shared` has room for each.
template <class Thread>
SCCL_PROBE_DEVICE void RunScan(const Thread& self, const Scan& scan, Summary* shared) {
  const int own = self.thread();
  const uint64_t threads = self.threads();
  shared[own] = VisitType(scan.type, [&](auto element) {
    return ScanShare<decltype(element)>(scan, self.block() * threads + own,
                                        self.blocks() * threads);
  });
  for (int distance = self.threads() / 2; distance > 0; distance /= 2) {
    self.Sync();
    if (own < distance) shared[own].Merge(shared[own + distance]);
  }
  if (own == 0) scan.parts[self.block()] = shared[0];
}

}  // namespace sccl::probe
