// The library under test, as the timing loop sees it. One back end is linked into each binary.
// Every failure ends the process.
#pragma once

#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "cli/perf/layout.h"

namespace sccl::bench {

enum class Type { kFloat32, kFloat16, kBfloat16 };

[[noreturn]] inline void Die(const std::string& message) {
  std::fprintf(stderr, "%s\n", message.c_str());
  std::_Exit(1);
}

// Reductions are sums. A broadcast has one buffer, as in MPI, and so is always in place.
struct Call {
  perf::Operation operation;
  Type type;
  bool in_place;
  bool ping_pong;  // For kSendRecv: rank 0 sends first, and the others receive first.
  const perf::Layout* layout;
  std::byte* input;
  std::byte* output;
};

namespace backend {

struct World {
  int rank;
  int ranks;
};

World Start();
void Stop();

// Memory from the library's own allocator, which lasts as long as the process.
void* Allocate(size_t bytes);

// Does, outside the timed region, what a program would do once: converting arrays of counts, say.
// Returns where the result of Run will be.
std::byte* Prepare(const Call& call);

// Makes the call that was last prepared.
void Run(const Call& call, int root);

}  // namespace backend
}  // namespace sccl::bench
