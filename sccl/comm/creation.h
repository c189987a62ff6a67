// A communicator's creation, in stages that all its ranks go through together. If a stage fails on
// one rank, creation fails on all of them, naming that rank.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sccl/bootstrap/control.h"
#include "sccl/bootstrap/peer_process.h"
#include "sccl/config/settings.h"
#include "sccl/core/call.h"
#include "sccl/engine/gpu/engine.h"
#include "sccl/transport/shm/mesh.h"

namespace sccl {

inline constexpr int kHostDevice = -1;

// What a rank knows before it meets the others.
struct Blueprint {
  std::string meeting;  // The same on these ranks, and on no others meanwhile.
  Position position;
  int device = kHostDevice;
  // An error here is passed to the other ranks, so that they do not wait for this one.
  absl::StatusOr<Settings> settings;
  std::string name;
  bool blocking = true;
  bool is_world = true;
  int parent_rank = 0;
  bool crowded = false;                        // Whether the parent was.
  std::function<absl::Status()> interruption;  // Polled while waiting; an error ends creation.
};

// One rank's connections to the others.
struct Wiring {
  uint64_t id = 0;  // The same on all ranks, and on no other communicator.
  bool crowded = false;
  std::vector<std::shared_ptr<const PeerProcess>> processes;  // By rank; null for this process.
  std::unique_ptr<shm::Segment> segment;
  std::unique_ptr<shm::Registrations> registrations = std::make_unique<shm::Registrations>();
  std::unique_ptr<shm::Mesh> mesh;   // On the host.
  std::unique_ptr<gpu::Engine> gpu;  // On a GPU.
  std::unique_ptr<Guardianship> guardianship;
};

absl::StatusOr<Wiring> Wire(const Blueprint& blueprint);

}  // namespace sccl
