// All ranks' inputs to a dumped call, for computing it again.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/compare/calls.h"
#include "cli/compare/saved_buffer.h"
#include "sccl/probe/accuracy.h"

namespace sccl::compare {

inline bool HasInput(const probe::Entry& entry) {
  return entry.operation != Operation::kBarrier &&
         (!InfoOf(entry.operation).from_root || entry.root == entry.rank);
}

// The call must outlive it. An error is NotFound if the dump lacks what is needed.
class Inputs {
 public:
  // From the dump.
  static absl::StatusOr<Inputs> Saved(const Call& call);
  // From `files`, one for each rank that has an input.
  static absl::StatusOr<Inputs> FromFiles(const Call& call, std::span<const std::string> files);
  // Normally distributed elements with the recorded mean and norm, within the recorded extremes.
  static absl::StatusOr<Inputs> Generated(const Call& call, uint32_t seed);

  std::span<const probe::Contribution> contributions() const { return contributions_; }

 private:
  using Source =
      absl::FunctionRef<absl::StatusOr<SavedBuffer>(const Member&, const probe::TensorRecord&)>;
  static absl::StatusOr<Inputs> Gather(const Call& call, Source source);

  std::vector<SavedBuffer> buffers_;
  std::vector<probe::Contribution> contributions_;
};

}  // namespace sccl::compare
