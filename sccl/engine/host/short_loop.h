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
  explicit ShortLoop(Mesh& mesh);

  // False if the communicator fails.
  bool Run(const Call& call, const Plan& plan, uint64_t number);

 private:
  bool Copy(const Call& call, const Plan::Step& step, const Plan::Port* from,
            const Signature& signature);
  bool Reduce(const Call& call, const Plan& plan, const Plan::Step& step, const Plan::Port* from,
              const Signature& signature);
  bool SendCopies(const Plan::Step& step, const Plan::Port* to, const std::byte* data,
                  const Signature& signature);

  Mesh& mesh_;
  Copier copy_;
  std::vector<const shm::Header*> headers_;
  std::vector<const std::byte*> sources_;
  std::vector<std::byte> result_;  // Of a reduction that this rank only passes on.
};

}  // namespace sccl::host
