#include "benchmarks/loop/copy.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace sccl::bench {
namespace {

void LibraryCopy(std::byte* to, const std::byte* from, size_t bytes) {
  std::memcpy(to, from, bytes);
}

#ifdef __x86_64__
template <bool kBypassCache>
[[gnu::target("avx2")]] void VectorCopy(std::byte* to, const std::byte* from, size_t bytes) {
  constexpr size_t kLine = 64;
  size_t at = std::min(bytes, -reinterpret_cast<uintptr_t>(to) % kLine);
  std::memcpy(to, from, at);
  for (; at + kLine <= bytes; at += kLine) {
    const auto* source = reinterpret_cast<const __m256i*>(from + at);
    auto* target = reinterpret_cast<__m256i*>(to + at);
    const __m256i low = _mm256_loadu_si256(source);
    const __m256i high = _mm256_loadu_si256(source + 1);
    if constexpr (kBypassCache) {
      _mm256_stream_si256(target, low);
      _mm256_stream_si256(target + 1, high);
    } else {
      _mm256_store_si256(target, low);
      _mm256_store_si256(target + 1, high);
    }
  }
  if constexpr (kBypassCache) _mm_sfence();
  std::memcpy(to + at, from + at, bytes - at);
}
#endif

}  // namespace

std::vector<CopyFunction> CopyFunctions() {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return {LibraryCopy, VectorCopy<false>, VectorCopy<true>};
#endif
  return {LibraryCopy};
}

}  // namespace sccl::bench
