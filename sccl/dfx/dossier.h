// All that is known about one communicator at one moment, and what can be learnt from it.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "sccl/dfx/diagnosis.h"
#include "sccl/dfx/rank_state.h"
#include "sccl/dfx/task.h"

namespace sccl {

struct Dossier {
  struct Source {
    std::string host;
    bool first_hand = false;  // The state was read from the rank's own memory.
  };

  // The failure if there is one, and otherwise whatever the states show.
  Diagnosis Diagnose() const;

  // Takes in another host's dossier of the same communicator.
  void Merge(Dossier other);

  // Moves each host's times onto the clock of rank 0's, if they are impossible as they stand: no
  // rank ends an all-reduce, or the like, before another has begun it.
  void AlignClocks();

  uint64_t id = 0;
  std::string name;
  int64_t time = 0;  // Nanoseconds since 1970.
  absl::Status failure;
  std::vector<RankState> ranks;
  std::vector<Source> sources;  // By rank.
  std::vector<Task> tasks;      // Of the ranks that compiled it.
};

// Merges those of one communicator, aligns their clocks, and orders them by time.
std::vector<Dossier> Collate(std::vector<Dossier> dossiers);

struct Straggler {
  int rank = 0;
  int times_last = 0;
  int calls = 0;  // Those for which every rank's arrival is on record.
  // Behind the median of the other ranks, when it was last.
  absl::Duration mean_delay;
  absl::Duration worst_delay;
};

// The ranks that were ever the last to begin a call, those that cost the most time first.
std::vector<Straggler> FindStragglers(std::span<const RankState> ranks);

}  // namespace sccl
