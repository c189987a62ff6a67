// The control thread: one per process, off the data path, and only while a communicator exists.
// It marks dead peers at once, compares the signatures of ranks that wait for each other, reports
// stalls and enforces the timeout. It acts only through the board.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "sccl/bootstrap/peer_process.h"
#include "sccl/dfx/board.h"
#include "sccl/dfx/relay.h"

namespace sccl {

// One local rank of one communicator.
struct Ward {
  std::string name;
  const Board* board = nullptr;
  std::vector<std::shared_ptr<const PeerProcess>> processes;  // By rank; null for this process.
  absl::Duration stall_report;
  absl::Duration timeout;
  Relay* relay = nullptr;
};

// The control thread looks after a ward for as long as this lives.
class Guardianship {
 public:
  static absl::StatusOr<std::unique_ptr<Guardianship>> Begin(Ward ward);

  Guardianship(const Guardianship&) = delete;
  Guardianship& operator=(const Guardianship&) = delete;
  ~Guardianship();

 private:
  explicit Guardianship(Ward ward) : ward_(std::move(ward)) {}

  Ward ward_;
};

}  // namespace sccl
