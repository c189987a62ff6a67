// The loop that every kernel shares: it walks the destination and asks a producer for its bytes.
// Highway includes this file once per target.
#if defined(SCCL_KERNELS_EMIT_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SCCL_KERNELS_EMIT_INL_H_
#undef SCCL_KERNELS_EMIT_INL_H_
#else
#define SCCL_KERNELS_EMIT_INL_H_
#endif

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "hwy/cache_control.h"
#include "hwy/highway.h"
#include "sccl/kernels/hints.h"
#include "sccl/kernels/prefetch.h"

HWY_BEFORE_NAMESPACE();
namespace sccl::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

using WideBytes = hn::ScalableTag<uint8_t>;
using NarrowBytes = hn::Full128<uint8_t>;

template <class D>
HWY_INLINE hn::Vec<D> LoadBytes(D d, const std::byte* from) {
  return hn::LoadU(d, reinterpret_cast<const uint8_t*>(from));
}

template <class T>
HWY_INLINE T LoadElement(const std::byte* from) {
  T element;
  std::memcpy(&element, from, sizeof(T));
  return element;
}

// Fills [at, end) with no wide vector.
template <class Producer>
HWY_INLINE void EmitEdge(const Producer& producer, size_t at, size_t end, uint8_t* to) {
  const NarrowBytes d;
  for (; at + hn::Lanes(d) <= end; at += hn::Lanes(d)) {
    hn::StoreU(producer.Vector(d, at), d, to + at);
  }
  for (; at < end; at += sizeof(typename Producer::Element)) {
    const auto element = producer.Scalar(at);
    std::memcpy(to + at, &element, sizeof(element));
  }
}

template <bool kBypassCache, class Producer>
HWY_INLINE void EmitLine(const Producer& producer, size_t at, uint8_t* out) {
  const WideBytes d;
  for (size_t part = 0; part < kLineBytes; part += hn::Lanes(d)) {
    const auto result = producer.Vector(d, at + part);
    kBypassCache ? hn::Stream(result, d, out + at + part) : hn::Store(result, d, out + at + part);
  }
}

HWY_INLINE void StartTakingOver(const std::byte* source, size_t bytes) {
  for (size_t line = 0; line < bytes; line += kLineBytes) PrefetchToOwn(source + line);
}

// Fills whole lines from `at` on, where `out` is aligned. Returns where it stopped.
template <bool kBypassCache, class Producer>
HWY_INLINE size_t EmitLines(const Producer& producer, size_t at, size_t bytes, uint8_t* out,
                            const Hints& hints) {
  constexpr size_t kAhead = 2048;
  if (const std::byte* const take_over = hints.take_over) {
    StartTakingOver(take_over, HWY_MIN(kAhead, bytes));
    // With nothing to read next, fetching one line over and over is cheaper than a branch.
    const size_t next_step = hints.read_next != nullptr ? kLineBytes : 0;
    const void* const next_start =
        hints.read_next != nullptr ? static_cast<const void*>(hints.read_next) : &hints;
    for (const auto* next = static_cast<const std::byte*>(next_start); at + kAhead < bytes;
         at += kLineBytes, next += next_step) {
      PrefetchToOwn(take_over + at + kAhead);
      PrefetchForLater(next);
      EmitLine<kBypassCache>(producer, at, out);
    }
  }
  for (; at + kLineBytes <= bytes; at += kLineBytes) EmitLine<kBypassCache>(producer, at, out);
  if (kBypassCache) hwy::FlushStream();
  return at;
}

// A Producer has an Element type, and gives the result at a byte offset as Vector(d, at) and
// Scalar(at). Fills `to` with `bytes` of it.
template <class Producer>
HWY_INLINE void Emit(const Producer& producer, size_t bytes, std::byte* to, const Hints& hints) {
  constexpr size_t kLong = 2048;
  const WideBytes d;
  auto* const out = reinterpret_cast<uint8_t*>(to);
  size_t at = 0;
  const size_t lead = -reinterpret_cast<uintptr_t>(out) % kLineBytes;
  if (bytes >= kLong && lead % sizeof(typename Producer::Element) == 0) {
    EmitEdge(producer, 0, lead, out);
    at = hints.bypass_cache ? EmitLines<true>(producer, lead, bytes, out, hints)
                            : EmitLines<false>(producer, lead, bytes, out, hints);
  } else if (sizeof(typename Producer::Element) == 2 && bytes > 4 * kLineBytes && bytes < kLong &&
             hints.take_over != nullptr) {
    // Converting 16-bit floats takes so many instructions that the core would miss line by line.
    StartTakingOver(hints.take_over, bytes);
  }
  for (; at + hn::Lanes(d) <= bytes; at += hn::Lanes(d)) {
    hn::StoreU(producer.Vector(d, at), d, out + at);
  }
  EmitEdge(producer, at, bytes, out);
}

}  // namespace sccl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SCCL_KERNELS_EMIT_INL_H_
