// A communicator's shared memory: the board, then two links for each pair of ranks.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "absl/status/statusor.h"
#include "sccl/dfx/board.h"
#include "sccl/os/fd.h"
#include "sccl/os/shared_memory.h"
#include "sccl/transport/link.h"
#include "sccl/transport/shm/link.h"

namespace sccl::shm {

class Segment {
 public:
  // `staging_bytes` bounds the buffers that one rank sends in. Pages are committed on first use.
  static absl::StatusOr<Fd> Create(int ranks, size_t staging_bytes);

  // Ranks of one process share the mapping that has their communicator's `id`.
  static absl::StatusOr<Segment> Attach(const Fd& file, uint64_t id, Position position,
                                        size_t staging_bytes);

  const Board& board() const { return board_; }
  size_t buffer_bytes() const { return buffer_bytes_; }

  // This rank's end of its link to `peer`. Make it once.
  Link MakeLink(Lane lane, int peer) const;

 private:
  Segment(std::shared_ptr<Mapping> mapping, Position position, size_t buffer_bytes);

  std::shared_ptr<Mapping> mapping_;
  Board board_;
  size_t buffer_bytes_;
};

}  // namespace sccl::shm
