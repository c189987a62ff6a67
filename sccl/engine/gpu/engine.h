// One rank's calls on GPU memory, by whichever engine: their order across streams, and the life of
// all that they use.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sccl/config/settings.h"
#include "sccl/core/call.h"
#include "sccl/device/runtime.h"
#include "sccl/dfx/board.h"
#include "sccl/engine/gpu/launcher.h"
#include "sccl/engine/gpu/mirror.h"
#include "sccl/engine/gpu/proxy.h"
#include "sccl/engine/gpu/seating.h"
#include "sccl/engine/gpu/station.h"
#include "sccl/engine/gpu/watcher.h"

namespace sccl::gpu {

// A stream, and the capture that it is in, or 0.
struct Target {
  bool operator==(const Target&) const = default;

  device::Stream stream;
  uint64_t capture;
  uint64_t identity;  // As the runtime gives it.
};

// For the thread that is using the communicator, but for the watcher and the const methods. An
// error other than kInvalidArgument has failed the communicator.
class Engine {
 public:
  // `board` must outlive the engine. Follow with Settle.
  static absl::StatusOr<std::unique_ptr<Engine>> Create(const Board& board,
                                                        std::shared_ptr<Station> station,
                                                        std::span<const Occupant> occupants,
                                                        bool together, const Settings& settings);

  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  // Whether this rank has mapped all its peers' memory.
  bool reaches_peers() const { return launcher_ != nullptr; }
  // Chooses the engine, given the first rank that has not.
  void Settle(std::optional<int> isolated_rank);

  device::Vendor vendor() const { return station_->runtime->vendor(); }
  const Choice& choice() const { return choice_; }
  bool runs_kernels() const { return seating_.why_no_kernel.empty(); }
  Watcher& watcher() { return watcher_; }

  // The engine that runs a call which asks for `wish`: kHost, kProxy, kKernel or kCopy.
  absl::StatusOr<Expansion> Resolve(const Call& call, Expansion wish) const;
  // Refuses memory that is not this GPU's to use, and a stream likewise.
  absl::Status Admit(const Work& work) const;
  absl::StatusOr<Target> Admit(device::Stream stream, Expansion engine) const;

  // Each queues admitted calls on the first target, behind the work of all the targets and this
  // rank's earlier calls, and ahead of the targets' later work.
  absl::Status QueueKernels(std::span<const Work> works, std::span<const Target> targets);
  absl::Status QueueCopies(std::span<const Work> works, std::span<const Target> targets);
  absl::Status QueueForProxy(Mirror mirror, Proxy::Body body, std::span<const Target> targets);
  // Likewise for a kernel that is no call, and that waits for no other rank.
  absl::Status QueueOther(const device::Launch& launch, std::span<const Target> targets);

  // The HOST engine's two halves, which wait for the stream. Fetch returns where the copy is.
  absl::StatusOr<std::byte*> Fetch(const Mirror& mirror, std::span<const Target> targets);
  absl::Status Deliver(const Mirror& mirror, std::span<const Target> targets);

  // Waits for all queued calls, and returns the communicator's failure, if any.
  absl::Status Flush();
  // Then, on a Watcher::Leave, waits for peers to consume what kernels sent in collectives, or else
  // in sends.
  absl::Status Drain(bool sends);
  // Stops whatever still runs. Nothing uses a Proxy::Body afterwards.
  void Close();

 private:
  Engine(const Board& board, std::shared_ptr<Station> station, const Settings& settings);

  absl::Status Admit(std::string_view name, const void* memory) const;
  absl::Status InOrder(std::span<const Target> targets, absl::FunctionRef<absl::Status()> queue,
                       bool ticketed = false);
  absl::Status FollowLastCall(const Target& target);
  absl::Status AwaitLastCall() const;
  absl::Status CopyAndWait(const Mirror& mirror, bool in, std::span<const Target> targets);
  absl::Status RunErrand(Errand::Kind kind) const;
  absl::Status Escalate(const absl::Status& status);

  const Board& board_;
  std::shared_ptr<Station> station_;
  Expansion setting_;
  Seating seating_;
  Choice choice_;
  Watcher watcher_;
  std::unique_ptr<Launcher> launcher_;
  std::unique_ptr<Proxy> proxy_;
  MirrorSpace space_;

  // A capture cannot depend on what is outside it, so each side has its own events.
  struct Marks {
    device::Event last_call = nullptr;
    device::Event other_stream = nullptr;
  };
  Marks eager_;
  Marks captured_;
  // An event costs about as much as a short kernel, so an eager launch has a ticket instead. This
  // is the identity of the last eager call's stream if it had one, and otherwise 0.
  uint64_t ticketed_stream_ = 0;
  uint64_t last_capture_ = 0;
  bool launched_ = false;
  bool captured_copies_ = false;
  bool closed_ = false;
};

}  // namespace sccl::gpu
