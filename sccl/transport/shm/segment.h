// The memory that a communicator's ranks on one host share: the board, then two links for each
// pair.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "sccl/dfx/board.h"
#include "sccl/os/fd.h"
#include "sccl/os/shared_memory.h"
#include "sccl/transport/link.h"
#include "sccl/transport/shm/link.h"

namespace sccl::shm {

class Segment {
 public:
  // Gives `file`, which starts empty, its size. Pages are committed on first use. `sharers` are the
  // ranks that attach it, ascending, and those of one process share the mapping that has this `id`.
  // `staging_bytes` bounds the buffers that one rank sends in.
  static absl::StatusOr<Segment> Attach(const Fd& file, uint64_t id, Position position,
                                        std::span<const int> sharers, size_t staging_bytes);

  const Board& board() const { return board_; }
  size_t buffer_bytes() const { return buffer_bytes_; }

  // This rank's end of its link to `peer`. Make it once.
  Link MakeLink(Lane lane, int peer) const;

 private:
  Segment(std::shared_ptr<Mapping> mapping, Position position, std::span<const int> sharers,
          size_t buffer_bytes);

  std::shared_ptr<Mapping> mapping_;
  Board board_;
  size_t buffer_bytes_;
};

}  // namespace sccl::shm
