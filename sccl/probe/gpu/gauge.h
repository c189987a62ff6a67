// Summaries of GPU memory, taken on the GPU.
#pragma once

#include <memory>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "sccl/device/runtime.h"
#include "sccl/probe/summary.h"
#include "sccl/probe/view.h"

namespace sccl::probe {

// Has room for one summary of each side. The stream's order must keep a reading from being
// overwritten before it is read.
class Gauge {
 public:
  // Loads the kernel and allocates, which could deadlock later, while a peer's kernel waits.
  static absl::StatusOr<std::shared_ptr<Gauge>> Create(int device);

  Gauge(device::Runtime& runtime, int most_blocks, Summary* parts)
      : runtime_(runtime), most_blocks_(most_blocks), parts_(parts) {}
  Gauge(const Gauge&) = delete;
  Gauge& operator=(const Gauge&) = delete;
  ~Gauge() { runtime_.FreePinned(parts_).IgnoreError(); }

  // Whether the view is at most one run, which is aligned to its type.
  static bool CanTake(const View& view);

  // Has `queue` launch the kernel, if there is anything to read.
  absl::Status Take(const View& view, Side side,
                    absl::FunctionRef<absl::Status(const device::Launch&)> queue) const;
  // Once that has run.
  Summary Read(const View& view, Side side) const;

 private:
  int BlocksFor(const View& view) const;

  device::Runtime& runtime_;
  int most_blocks_;
  Summary* parts_;
};

}  // namespace sccl::probe
