// The one loop that times and checks every library.
#pragma once

#include <vector>

#include "absl/status/status.h"
#include "benchmarks/gpu/device.h"
#include "benchmarks/gpu/library.h"
#include "benchmarks/gpu/options.h"

namespace sccl::bench {

struct Experiment {
  Options options;
  Device::Census gpus;
  int ranks;
  std::vector<Library> libraries;  // SCCL first.
  std::vector<Point> points;

  bool shares_gpus() const { return ranks > gpus.count; }
};

// Seconds per call: the median over the rounds of the slowest rank's time.
struct Timing {
  Point point;
  std::vector<double> libraries;
  double copy;  // Of as many bytes as the call must read and write, within each rank's GPU.
};

struct Outcome {
  Variant variant;
  absl::Status status;
  std::vector<Timing> timings;  // After a failure, those that came before it.
};

// The calling process must have one thread, and must not have started the GPU runtime.
Outcome Measure(const Experiment& experiment, const Variant& variant);

}  // namespace sccl::bench
