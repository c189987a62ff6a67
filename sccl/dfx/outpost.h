#pragma once

namespace sccl {

// Stands between a board and the ranks that do not share its memory. Thread-safe.
class Outpost {
 public:
  virtual ~Outpost() = default;

  // The board has failed.
  virtual void Alert() = 0;

  // Has `rank`'s entry brought up to date soon, and this rank's on its board.
  virtual void Inquire(int rank) = 0;

  // True if every entry is up to date, or is marked as outdated because its rank does not answer.
  // Otherwise sees to it that this is so within a second.
  virtual bool Survey() = 0;
};

}  // namespace sccl
