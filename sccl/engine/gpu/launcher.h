// The KERNEL and COPY engines: binds schedules to addresses, and queues them on a stream.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sccl/alg/schedule.h"
#include "sccl/config/settings.h"
#include "sccl/core/call.h"
#include "sccl/engine/gpu/program.h"
#include "sccl/engine/gpu/route.h"
#include "sccl/engine/gpu/seating.h"
#include "sccl/engine/gpu/station.h"

namespace sccl::gpu {

// A counter that a producer's kernel raises, and the value at which a call may read its input.
struct Arrivals {
  uint64_t* counter = nullptr;
  uint32_t needed = 0;
};

// A call that has been checked.
struct Work {
  const Call* call;
  std::span<const std::byte> input;  // From the buffer's start to the end of its last block.
  std::span<const std::byte> output;
  const Schedule* schedule = nullptr;  // A direct one. Null for a send or receive.
  bool registered = false;             // Its input is.
  Arrivals arrivals = {};
};

// For one thread at a time.
class Launcher {
 public:
  // Maps all peers' inboxes. Fails if one is out of reach.
  static absl::StatusOr<std::unique_ptr<Launcher>> Connect(const Station& own, int rank,
                                                           std::span<const Occupant> occupants,
                                                           int most_blocks,
                                                           const Settings& settings);

  // As few launches as the work fits in. Sends and receives go with the last collectives. If
  // `ticketed`, each takes the next ticket, which it posts in the window when it is over.
  absl::Status Launch(std::span<const Work> works, device::Stream stream, bool ticketed);
  uint64_t last_ticket() const { return last_ticket_; }

  // Has copy engines move the data of a collective that does not reduce, between signals.
  absl::Status Copy(const Work& work, device::Stream stream);

  absl::Status QueueErrand(Errand::Kind kind, device::Stream stream) const;

  // For a graph with copies, which unlike kernels cannot be told that the communicator is gone.
  void KeepInboxes() const;

 private:
  Launcher(const Station& own, int rank, const Settings& settings);

  Route RouteOf(const Work& work, Ranks borrowers) const;
  Ranks Borrowers(const Work& work) const;
  size_t used_bytes() const;
  Task& AddTask(const Work& work, const Route& route);
  absl::Status AddTransfers(std::span<const Work> works, device::Stream stream);
  absl::Status Flush(device::Stream stream, const std::optional<Brief>& brief = std::nullopt);

  absl::Status Signal(const Work& work, Route route, Ranks partners, bool first, bool last,
                      device::Stream stream);
  absl::Status CopyPiece(const Range& range, int source, Ranks destinations, uint64_t offset,
                         size_t size, device::Stream stream) const;

  const Station& own_;
  ProtocolChoice protocol_;
  bool batches_;
  std::vector<std::shared_ptr<std::byte>> inboxes_;
  std::vector<int> devices_;  // By rank; -1 for those of other processes.
  bool ticketed_ = false;
  uint64_t last_ticket_ = 0;

  // The next launch.
  Program program_{};
  uint64_t most_chunks_ = 0;  // Of a task,
  uint64_t most_bytes_ = 0;   // of any of its ranges,
  uint64_t most_slots_ = 0;   // and of a transfer.
};

}  // namespace sccl::gpu
