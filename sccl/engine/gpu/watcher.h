#pragma once

#include <cstdint>
#include <mutex>

#include "absl/time/time.h"
#include "sccl/dfx/board.h"
#include "sccl/dfx/relay.h"
#include "sccl/engine/gpu/layout.h"

namespace sccl::gpu {

// Relays between a rank's kernels, through their window, and the board.
class Watcher final : public Relay {
 public:
  // For as long as it lives, a host thread may post this rank's calls and waits itself. No kernel
  // of the rank may be running.
  class Leave {
   public:
    explicit Leave(Watcher& watcher);
    Leave(const Leave&) = delete;
    Leave& operator=(const Leave&) = delete;
    ~Leave();

   private:
    Watcher& watcher_;
  };

  Watcher(const Board& board, Window& window, absl::Duration timeout)
      : board_(board), window_(window), timeout_(timeout) {}

  void PostProgress() override;
  void ShareFailure() override;

 private:
  void CopyRecords();
  void PostWait(bool moved);
  void Report(KernelFault fault);

  const Board& board_;
  Window& window_;
  absl::Duration timeout_;

  std::mutex mutex_;
  int leaves_ = 0;
  uint64_t head_ = 0;  // As kernels count: they do not know of the calls that the host has run,
  uint64_t tail_ = 0;
  uint64_t host_calls_ = 0;  // which are this many.
  uint64_t progress_ = 0;
  uint64_t polls_ = 0;
  int polls_for_the_gone_ = 0;
};

}  // namespace sccl::gpu
