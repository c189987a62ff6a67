// Where one rank is in its program, and so what its next call is named and whether it is selected.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "sccl/probe/draft.h"

namespace sccl::probe {

// Whether a task of `config` would record or check a call of this name, whatever the scope.
bool SelectsName(const ProbeConfig& config, std::string_view name);

// Shared by all the communicators of one world rank. Thread-safe, and never destroyed.
class Timeline {
 public:
  static constexpr size_t kMaxDepth = 256;  // Of regions.

  struct Ticket {
    Draft draft;           // With its place, name, order, region and wants.
    bool in_step = false;  // Whether `step` selects it,
    bool writes = false;   // and `rank` too.
    bool backward = false;
  };

  // A rank's starts at the step and in the direction of the process's.
  static Timeline& Of(int world_rank);
  static Timeline& OfProcess() { return Of(-1); }
  // The process's, and then each rank's.
  static void ForEach(absl::FunctionRef<void(Timeline&)> visit);
  static void RestartAll();
  // Whether a call has had a ticket since then.
  static bool AnyCalls();

  Timeline(int rank, int64_t step, bool backward) : rank_(rank), step_(step), backward_(backward) {}

  int rank() const { return rank_; }
  int64_t step() const;
  // Does nothing unless `step` is later. Calls are then numbered from 0 again, and go forward.
  void MoveTo(int64_t step);
  void SetDirection(bool backward);

  size_t depth() const;
  void BeginRegion(std::string_view name);
  // False if none is open.
  bool EndRegion();

  // A `stem` is a name without its number and direction.
  std::shared_ptr<Region> NewGroup(const std::shared_ptr<const Session>& session,
                                   const std::string& stem);
  Ticket Admit(const std::shared_ptr<const Session>& session, const std::string& stem,
               std::shared_ptr<Region> group);
  // For a task of the call that has `ticket`.
  Wants SelectTask(const Ticket& ticket, std::string_view name);

  // What the checking tasks remember from call to call.
  struct Memory {
    struct Preheating {
      int64_t samples = 0;
      double limit = 0;
    };

    int64_t overflows = 0;
    int64_t logged = 0;
    absl::flat_hash_map<std::string, Preheating> preheating;
  };
  template <class Use>
  auto WithMemory(Use use) {
    const std::lock_guard lock(mutex_);
    return use(memory_);
  }

 private:
  // These need the lock.
  Ticket Number(const std::shared_ptr<const Session>& session, const std::string& stem,
                std::shared_ptr<Region> region);
  Wants Select(const Ticket& ticket, std::string_view name);
  std::shared_ptr<Region> NewRegion(const std::shared_ptr<const Session>& session,
                                    const std::string& stem);
  std::shared_ptr<Region> Innermost() const;

  const int rank_;
  mutable std::mutex mutex_;
  int64_t step_;
  bool backward_;
  uint64_t order_ = 0;
  absl::flat_hash_map<std::string, uint64_t> numbers_;  // By stem.
  std::array<bool, 2> in_scope_ = {};                   // Of `statistics`, and of `tensor`.
  std::vector<std::shared_ptr<Region>> regions_;        // Null if begun with the probe off.
  Memory memory_;
};

}  // namespace sccl::probe
