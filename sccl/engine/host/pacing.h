// How data is cut into messages. Both ends of a link work this out alike, from shared facts.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdlib>

#include "sccl/transport/shm/mesh.h"

namespace sccl::host {

inline size_t Tune(const char* n, size_t d) {
  const char* v = getenv(n);
  return v ? atol(v) : d;
}

// The size of the chunks in which a range of `bytes` travels: several, so that the sender's copy
// overlaps the receiver's, unless ranks take turns on their cores anyway.
inline size_t ChunkBytes(const shm::Mesh& mesh, size_t bytes) {
  if (mesh.crowded()) return mesh.buffer_bytes();
  static const size_t kMin = Tune("T_CMIN", 8192), kMax = Tune("T_CMAX", 32768),
                      kParts = Tune("T_PARTS", 4);
  return std::min(std::clamp(std::bit_ceil(bytes / kParts), kMin, kMax), mesh.buffer_bytes());
}

// How many chunks a round stays behind the round before it, so that its data is there in time.
// Two rounds can share a link, which then holds up to 2 * (lag + 1) messages.
inline uint64_t RoundLag(const shm::Mesh& mesh) {
  static const size_t kLag = Tune("T_LAG", 1);
  return mesh.crowded() ? shm::Link::kWindow / 2 - 1 : kLag;
}

// The longest send that goes without waiting for its receive. It fits the link's window.
inline size_t EagerBytes(const shm::Mesh& mesh) {
  static const size_t kEager = Tune("T_EAGER", 131072);
  return std::min(kEager, mesh.buffer_bytes() * 4);
}

// The most that one system call fetches from a peer, between two looks at the board.
inline constexpr size_t kFetchBytes = size_t{1} << 20;

// Whether an output is so large that caching it would only evict what is still needed.
inline bool OutgrowsCache(size_t output_bytes) {
  static const size_t kLimit = Tune("T_NT", Machine::Get().last_level_cache_bytes() / 4);
  return output_bytes >= kLimit;
}

}  // namespace sccl::host
