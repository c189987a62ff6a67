// Blocking waits on one link, which cost next to nothing if the peer is in step.
#pragma once

#include "sccl/core/signature.h"
#include "sccl/dfx/verdict.h"
#include "sccl/engine/host/activity.h"
#include "sccl/transport/mesh.h"

namespace sccl::host {

// False if the communicator fails first.
inline bool AwaitRoom(Mesh& mesh, shm::Link& link, int peer, uint32_t round,
                      shm::Protocol protocol) {
  return link.CanSend(protocol) ||
         Await(mesh, {.peer = peer, .stage = round, .sending = true, .round = round},
               [&] { return link.CanSend(protocol); });
}

// The next message, expected to hold `bytes`, or null if it does not come within microseconds.
[[gnu::always_inline]] inline const shm::Header* PollBriefly(const Mesh& mesh,
                                                             const shm::Link& link, size_t bytes) {
  const shm::Header* header = link.Peek();
  for (int spins = mesh.crowded() ? 0 : 256; header == nullptr && spins > 0; --spins) {
    CpuRelax();
    link.PollAnswer(bytes);
    header = link.Peek();
  }
  return header;
}

// The next message, which must be signed `expected`. Null if the communicator fails.
[[gnu::always_inline]] inline const shm::Header* AwaitMessage(Mesh& mesh, shm::Link& link, int peer,
                                                              uint32_t round,
                                                              const Signature& expected,
                                                              size_t bytes) {
  const shm::Header* header = PollBriefly(mesh, link, bytes);
  if (header == nullptr) [[unlikely]] {
    if (!Await(mesh, {.peer = peer, .stage = round, .round = round},
               [&link] { return link.Peek() != nullptr; }))
      return nullptr;
    header = link.Peek();
  }
  if (header->signature == expected) [[likely]] {
    return header;
  }
  FailOnSignature(mesh.board(), peer, expected, header->signature).IgnoreError();
  return nullptr;
}

}  // namespace sccl::host
