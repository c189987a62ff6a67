// The loop that every kernel shares: it walks the destinations and asks a producer for their bytes.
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
#include "sccl/kernels/kernel.h"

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

// Fills [at, end) of `first` and, unless it is null, of `second`, with no wide vector.
template <class Producer>
HWY_INLINE void EmitEdge(const Producer& producer, size_t at, size_t end, uint8_t* first,
                         uint8_t* second) {
  const NarrowBytes d;
  for (; at + hn::Lanes(d) <= end; at += hn::Lanes(d)) {
    const auto bytes = producer.Vector(d, at);
    hn::StoreU(bytes, d, first + at);
    if (second != nullptr) hn::StoreU(bytes, d, second + at);
  }
  for (; at < end; at += sizeof(typename Producer::Element)) {
    const auto element = producer.Scalar(at);
    std::memcpy(first + at, &element, sizeof(element));
    if (second != nullptr) std::memcpy(second + at, &element, sizeof(element));
  }
}

// A Producer has an Element type, and gives the result at a byte offset as Vector(d, at) and
// Scalar(at). Fills the first two destinations in one pass, and copies to any others.
template <class Producer>
HWY_INLINE void Emit(const Producer& producer, const Operands& operands) {
  constexpr size_t kElement = sizeof(typename Producer::Element);
  constexpr size_t kLine = 64;
  constexpr size_t kWorthAligning = 1024;
  const WideBytes d;
  const size_t bytes = operands.count * kElement;
  auto* const first = reinterpret_cast<uint8_t*>(operands.destinations[0]);
  auto* const second = operands.destination_count > 1
                           ? reinterpret_cast<uint8_t*>(operands.destinations[1])
                           : nullptr;
  size_t at = 0;
  const size_t lead = -reinterpret_cast<uintptr_t>(first) % kLine;
  if (bytes >= kWorthAligning && lead % kElement == 0) {
    EmitEdge(producer, 0, lead, first, second);
    at = lead;
    if (operands.bypass_cache) {
      for (const size_t end = bytes - (bytes - lead) % kLine; at < end; at += hn::Lanes(d)) {
        const auto result = producer.Vector(d, at);
        hn::Stream(result, d, first + at);
        if (second != nullptr) hn::StoreU(result, d, second + at);
      }
      hwy::FlushStream();
    }
  }
  for (; at + hn::Lanes(d) <= bytes; at += hn::Lanes(d)) {
    const auto result = producer.Vector(d, at);
    hn::StoreU(result, d, first + at);
    if (second != nullptr) hn::StoreU(result, d, second + at);
  }
  EmitEdge(producer, at, bytes, first, second);
  for (int i = 2; i < operands.destination_count && bytes != 0; ++i) {
    std::memcpy(operands.destinations[i], operands.destinations[1], bytes);
  }
}

}  // namespace sccl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif  // SCCL_KERNELS_EMIT_INL_H_
