// The one timing loop that every library goes through. All ranks make the same calls.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "benchmarks/loop/backend.h"
#include "benchmarks/loop/team.h"
#include "cli/perf/pattern.h"

namespace sccl::bench {

struct Variant {
  Type type = Type::kFloat32;
  bool in_place = false;
  bool misaligned = false;
  bool rewrite = false;  // Each call is preceded by writing a new input, and the time includes it.
};

// This rank's view of one batch.
struct Batch {
  double seconds = 0;  // Per call.
  double hop_before = 0;
  double hop_after = 0;
  size_t wrong = 0;
};

struct ColdCall {
  double first_seconds;
  double repeated_seconds;
};

class Timer {
 public:
  // Both buffers hold `capacity` bytes.
  Timer(Team& team, Variant variant, std::byte* input, std::byte* output, size_t capacity)
      : team_(team), variant_(variant), input_(input), output_(output), capacity_(capacity) {}

  // Warms up, times `calls` calls with the root moving, and checks the result. `name` is an
  // operation of `sccl perf`, or "pingpong".
  Batch Time(std::string_view name, size_t count, int calls);

  // The best time to copy `bytes` within each rank's own memory, all ranks copying at once.
  Batch TimeCopy(size_t bytes, int calls);

  // Median times of small all-reduces of counts that this job has not used, and of their repeats.
  ColdCall TimeColdCall();

 private:
  size_t element_bytes() const { return variant_.type == Type::kFloat32 ? 4 : 2; }
  Call MakeCall(perf::Operation operation, const perf::Layout& layout) const;
  perf::Pattern Data(uint64_t seed, int source, size_t first, size_t count) const;
  size_t CountWrong(const perf::Layout& layout, uint64_t seed, const std::byte* result) const;

  Team& team_;
  Variant variant_;
  std::byte* input_;
  std::byte* output_;
  size_t capacity_;
  uint64_t seed_ = 0;  // New for each input, so that an old result never passes.
};

}  // namespace sccl::bench
