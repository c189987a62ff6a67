// Accesses to memory, and the copy loop.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sccl/engine/gpu/layout.h"

namespace sccl::gpu {

// The threads of a block that share one piece of work.
struct Team {
  SCCL_DEVICE bool leads() const { return thread == 0; }

  uint32_t thread;
  uint32_t threads;
};

template <class T, int kCount>
struct Lanes {
  T at[kCount];
};

// What one access moves. Buffers are read and written as whatever type suits the loop.
template <class T>
struct __attribute__((aligned(sizeof(T)), may_alias)) Unit {
  T value;
};
using Vector = Lanes<uint32_t, 4>;

// std::bit_cast, which nvcc cannot do with arrays.
template <class To, class From>
SCCL_DEVICE To As(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  __builtin_memcpy(static_cast<void*>(&to), &from, sizeof(To));
  return to;
}

template <class T>
SCCL_DEVICE T Get(const std::byte* base, uint32_t index) {
  return reinterpret_cast<const Unit<T>*>(base)[index].value;
}

template <class T>
SCCL_DEVICE void Put(std::byte* base, uint32_t index, const T& value) {
  reinterpret_cast<Unit<T>*>(base)[index] = {value};
}

#ifdef __CUDACC__
// nvcc would cut these into accesses of the elements' size.
template <>
SCCL_DEVICE Vector Get(const std::byte* base, uint32_t index) {
  Vector value;
  asm volatile("ld.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(value.at[0]), "=r"(value.at[1]), "=r"(value.at[2]), "=r"(value.at[3])
               : "l"(base + index * sizeof(Vector))
               : "memory");
  return value;
}

template <>
SCCL_DEVICE void Put(std::byte* base, uint32_t index, const Vector& value) {
  asm volatile("st.v4.u32 [%0], {%1, %2, %3, %4};"
               :
               : "l"(base + index * sizeof(Vector)), "r"(value.at[0]), "r"(value.at[1]),
                 "r"(value.at[2]), "r"(value.at[3])
               : "memory");
}
#endif

SCCL_DEVICE uintptr_t AddressOf(const void* pointer) {
  return reinterpret_cast<uintptr_t>(pointer);
}

// Up to eight bytes at any address.
SCCL_DEVICE uint64_t LoadBits(const std::byte* from, uint32_t size) {
  uint64_t bits = 0;
  SCCL_ROLLED for (uint32_t i = 0; i < size; ++i) bits |= static_cast<uint64_t>(from[i]) << 8 * i;
  return bits;
}

SCCL_DEVICE void StoreBits(std::byte* to, uint32_t size, uint64_t bits) {
  SCCL_ROLLED for (uint32_t i = 0; i < size; ++i) to[i] = static_cast<std::byte>(bits >> 8 * i);
}

// Units [first, end). Each thread has several loads in flight before its first store.
template <class T, int kDepth, class Destinations>
SCCL_DEVICE void CopyUnits(Team team, const std::byte* from, Destinations destinations,
                           uint32_t first, uint32_t end) {
  SCCL_ROLLED for (uint32_t at = first + team.thread; at < end; at += kDepth * team.threads) {
    T held[kDepth] = {};
    SCCL_UNROLL for (int i = 0; i < kDepth; ++i) {
      if (at + i * team.threads < end) held[i] = Get<T>(from, at + i * team.threads);
    }
    destinations([&](std::byte* to) {
      SCCL_UNROLL for (int i = 0; i < kDepth; ++i) {
        if (at + i * team.threads < end) Put(to, at + i * team.threads, held[i]);
      }
    });
  }
}

// `destinations` calls its argument with each.
template <class Destinations>
SCCL_DEVICE void CopyToAll(Team team, const std::byte* from, Destinations destinations,
                           uint32_t bytes) {
  uintptr_t addresses = AddressOf(from);
  destinations([&](std::byte* to) { addresses |= AddressOf(to); });
  uint32_t done = 0;
  if (addresses % sizeof(Vector) == 0) {
    CopyUnits<Vector, 8>(team, from, destinations, 0, bytes / sizeof(Vector));
    done = bytes - bytes % sizeof(Vector);
  } else if (addresses % 4 == 0) {
    CopyUnits<uint32_t, 16>(team, from, destinations, 0, bytes / 4);
    done = bytes - bytes % 4;
  }
  CopyUnits<uint8_t, 8>(team, from, destinations, done, bytes);
}

SCCL_DEVICE void Copy(Team team, const std::byte* from, std::byte* to, uint32_t bytes) {
  if (from != to) CopyToAll(team, from, [to](auto visit) { visit(to); }, bytes);
}

}  // namespace sccl::gpu
