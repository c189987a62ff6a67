// Runs all-reduce schedules on GPUs, in stream order, for ranks that share a process.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "sccl/alg/schedule.h"
#include "sccl/core/call.h"
#include "sccl/device/runtime.h"
#include "sccl/dfx/board.h"
#include "sccl/dfx/relay.h"
#include "sccl/engine/gpu/station.h"

namespace sccl::gpu {

class Engine final : public Relay {
 public:
  // `stations` has one entry per rank. `board` must outlive the engine.
  static absl::StatusOr<std::unique_ptr<Engine>> Create(
      const Board& board, std::vector<std::shared_ptr<Station>> stations);

  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  // Stops whatever still runs.
  ~Engine() override;

  device::Vendor vendor() const { return own_.runtime->vendor(); }

  // Refuses a call that the kernel cannot run, or whose buffers it cannot reach.
  absl::Status Admit(const Call& call) const;

  // Queues an admitted call on `stream`, behind this rank's earlier calls on any stream.
  absl::Status Launch(const Call& call, const Schedule& schedule, device::Stream stream);

  // Waits for all queued calls, and returns the communicator's failure, if any.
  absl::Status Flush();

  void PostProgress() override;
  void ShareFailure() override;

 private:
  Engine(const Board& board, std::vector<std::shared_ptr<Station>> stations, uint32_t blocks,
         device::Event last_call);

  Program Bind(const Call& call, const Schedule& schedule) const;

  const Board& board_;
  std::vector<std::shared_ptr<Station>> stations_;
  const Station& own_;
  uint32_t blocks_;
  device::Event last_call_;

  std::mutex relay_mutex_;
  uint64_t seen_progress_ = 0;
};

}  // namespace sccl::gpu
