// Small data as flagged packets, which need no fence. They travel in pairs, one access for each.
#pragma once

#include <cstddef>
#include <cstdint>

#include "sccl/engine/gpu/layout.h"
#include "sccl/engine/gpu/move.h"

namespace sccl::gpu {

using PacketPair = Lanes<Packet, 2>;

template <class Thread>
class Packets {
 public:
  // The packets at `place` of message `number`.
  SCCL_DEVICE Packets(const Thread& thread, Packet* place, uint32_t number)
      : thread_(thread), place_(place), number_(number) {}

  SCCL_DEVICE PacketPair Load(uint32_t pair) const {
    if constexpr (Thread::kMovesPairs) {
      return thread_.LoadPair(place_ + 2 * pair);
    } else {
      return {{thread_.Load(place_ + 2 * pair), thread_.Load(place_ + 2 * pair + 1)}};
    }
  }

  SCCL_DEVICE void Store(uint32_t pair, uint32_t first, uint32_t second) const {
    if constexpr (Thread::kMovesPairs) {
      thread_.StorePair(place_ + 2 * pair, Stamp(first, number_), Stamp(second, number_));
    } else {
      thread_.Store(place_ + 2 * pair, Stamp(first, number_));
      thread_.Store(place_ + 2 * pair + 1, Stamp(second, number_));
    }
  }

  SCCL_DEVICE bool Holds(const PacketPair& pair) const {
    return IsStamped(pair.at[0], number_) && IsStamped(pair.at[1], number_);
  }

  // Every thread calls `may_store` once, while its first loads are in flight, and gives up if that
  // returns false.
  template <class MayStore>
  SCCL_DEVICE bool Pack(Team team, const std::byte* from, uint32_t bytes,
                        MayStore may_store) const {
    const bool in_words = (AddressOf(from) | bytes) % 4 == 0;
    uint32_t at = team.thread;
    do {
      Lanes<uint32_t, 2> held[kDepth] = {};
      if (in_words) {
        SCCL_UNROLL for (uint32_t i = 0; i < 2 * kDepth; ++i) {
          const uint32_t word = 2 * (at + i / 2 * team.threads) + i % 2;
          if (4 * word < bytes) held[i / 2].at[i % 2] = Get<uint32_t>(from, word);
        }
      } else {
        SCCL_UNROLL for (int i = 0; i < kDepth; ++i) {
          const uint32_t offset = 8 * (at + i * team.threads);
          if (offset >= bytes) break;
          held[i] = As<Lanes<uint32_t, 2>>(LoadBits(from + offset, UpToEight(bytes - offset)));
        }
      }
      if (at == team.thread && !may_store()) return false;
      SCCL_UNROLL for (int i = 0; i < kDepth; ++i) {
        if (8 * (at + i * team.threads) >= bytes) break;
        Store(at + i * team.threads, held[i].at[0], held[i].at[1]);
      }
      at += kDepth * team.threads;
    } while (8 * at < bytes);
    return true;
  }

  // Polls once. Moves `at`, which starts as the thread's number, past the pairs that have come, and
  // says whether that is all of them.
  SCCL_DEVICE bool Unpack(Team team, std::byte* to, uint32_t bytes, uint32_t& at) const {
    const bool in_words = (AddressOf(to) | bytes) % 4 == 0;
    while (8 * at < bytes) {
      PacketPair held[kDepth] = {};
      SCCL_UNROLL for (int i = 0; i < kDepth; ++i) {
        if (8 * (at + i * team.threads) < bytes) held[i] = Load(at + i * team.threads);
      }
      SCCL_UNROLL for (const PacketPair& pair : held) {
        const uint32_t offset = 8 * at;
        if (offset >= bytes) break;
        if (!Holds(pair)) return false;
        if (in_words) {
          Put(to + offset, 0, static_cast<uint32_t>(pair.at[0]));
          if (offset + 4 < bytes) Put(to + offset, 1, static_cast<uint32_t>(pair.at[1]));
        } else {
          StoreBits(to + offset, UpToEight(bytes - offset),
                    pair.at[1] << 32 | static_cast<uint32_t>(pair.at[0]));
        }
        at += team.threads;
      }
    }
    return true;
  }

 private:
  static constexpr int kDepth = 4;

  SCCL_DEVICE static uint32_t UpToEight(uint32_t bytes) { return bytes < 8 ? bytes : 8; }

  const Thread& thread_;
  Packet* place_;
  uint32_t number_;
};

}  // namespace sccl::gpu
