// One local rank of one communicator, as the control thread knows it.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "sccl/bootstrap/peer_process.h"
#include "sccl/dfx/board.h"
#include "sccl/dfx/dossier.h"
#include "sccl/dfx/recorder.h"
#include "sccl/dfx/relay.h"

namespace sccl {

// A limit that any thread may change.
class Timeout {
 public:
  Timeout() = default;
  explicit Timeout(absl::Duration limit) { Set(limit); }

  void Set(absl::Duration limit) const {
    std::atomic_ref(seconds_).store(absl::ToDoubleSeconds(limit), std::memory_order_relaxed);
  }
  absl::Duration Get() const {
    return absl::Seconds(std::atomic_ref(seconds_).load(std::memory_order_relaxed));
  }

 private:
  mutable double seconds_ = 0;
};

// Its functions are thread-safe.
struct Ward {
  // What this rank knows now. Ranks of other hosts are as of the board's last survey.
  Dossier CompileDossier() const;

  // If the communicator has failed and no rank that shares the board has done so: logs this rank's
  // latest tasks, and saves the records.
  void PerformAutopsy() const;

  std::string name;
  const Board* board = nullptr;
  std::vector<std::shared_ptr<const PeerProcess>> processes;  // By rank; null for this process.
  absl::Duration stall_report;
  Timeout timeout;
  Relay* relay = nullptr;
  uint64_t id = 0;
  const Recorder* recorder = nullptr;
  std::vector<std::string> hosts = {};  // By rank.
  std::vector<int> pids = {};           // The same.
  // All ranks are on this host, and only a setting keeps them from sharing the board. A visitor can
  // then ask each of them, which is quicker than a survey.
  bool all_within_reach = false;
  uint64_t compared_calls = UINT64_MAX;  // The last call that ranks compare by their records.
  std::string record_directory = {};     // Empty saves nothing.
};

}  // namespace sccl
