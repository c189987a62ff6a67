#include "sccl/os/lifeline.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <array>
#include <mutex>

#include "sccl/core/status.h"

namespace sccl {
namespace {

std::mutex pipe_mutex;  // Held across fork, so that no child misses a pipe made meanwhile.
std::array<int, 2> pipe_ends = {-1, -1};

// A child that kept the write end would hide its parent's death.
void DropInChild() {
  for (int& end : pipe_ends) {
    if (end >= 0) close(end);
    end = -1;
  }
  pipe_mutex.unlock();
}

[[maybe_unused]] const int kDropsOnFork =
    pthread_atfork([] { pipe_mutex.lock(); }, [] { pipe_mutex.unlock(); }, DropInChild);

}  // namespace

absl::StatusOr<int> OwnLifeline() {
  const std::lock_guard lock(pipe_mutex);
  if (pipe_ends[0] < 0 && pipe2(pipe_ends.data(), O_CLOEXEC) != 0) {
    return SystemError("cannot create a pipe");
  }
  return pipe_ends[0];
}

}  // namespace sccl
