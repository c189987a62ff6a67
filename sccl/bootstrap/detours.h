// A thread that waits in one communicator leaves its others unattended. Their ranks cannot see that
// one's board, so its diagnosis is posted on theirs. Each process passes on what it reads there,
// and a chain of waits is thus followed, one communicator per round, to its cause or round a cycle.
#pragma once

#include <map>
#include <set>

#include "absl/time/time.h"
#include "sccl/bootstrap/ward.h"

namespace sccl {

// For the control thread.
class Detours {
 public:
  // `wards` are all those of this process.
  void Refresh(const std::set<const Ward*>& wards, absl::Duration now);
  void Forget(const Ward* ward);

 private:
  struct Wait {
    absl::Duration since;
    absl::Duration next_look;
    std::set<const Ward*> unattended = {};  // Those on whose boards it is posted.
  };

  static void Withdraw(const Wait& wait);

  std::map<const Ward*, Wait> waits_;
};

}  // namespace sccl
