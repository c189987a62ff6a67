#pragma once

namespace sccl {

// Stands between the board and an engine that cannot reach it, such as a GPU kernel. Thread-safe.
class Relay {
 public:
  virtual ~Relay() = default;

  // Copies the engine's counters, records and wait to the board.
  virtual void PostProgress() = 0;

  // Gives the board a failure that the engine has found, and the engine one that the board holds.
  virtual void ShareFailure() = 0;
};

}  // namespace sccl
