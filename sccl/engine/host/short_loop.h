// A straight, blocking loop for short plans, where the general interpreter's bookkeeping would
// cost as much as the trip between two cores. It sends the same messages, so ranks may mix the two.
#pragma once

#include <cstdint>
#include <vector>

#include "sccl/core/call.h"
#include "sccl/engine/host/plan.h"

namespace sccl::host {

class ShortLoop {
 public:
  explicit ShortLoop(shm::Mesh& mesh);

  static bool Serves(const Call& call, const Plan& plan) {
    return plan.is_short && call.signature.op != ReduceOp::kPreMulSum;
  }

  // False if the communicator fails.
  bool Run(const Call& call, const Plan& plan, uint64_t number);

 private:
  shm::Header* Receive(const Plan::Port& port, const Signature& signature);
  bool Reserve(const Plan::Port& port, shm::Protocol protocol);

  shm::Mesh& mesh_;
  int spins_;
  std::vector<shm::Header*> headers_;
  std::vector<const std::byte*> sources_;
  std::vector<std::byte*> destinations_;
};

}  // namespace sccl::host
