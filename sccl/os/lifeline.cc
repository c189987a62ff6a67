#include "sccl/os/lifeline.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <mutex>

#include "sccl/core/status.h"
#include "sccl/os/private_fd.h"
#include "sccl/os/process.h"

namespace sccl {
namespace {

struct Pipe {
  std::mutex mutex;
  Fd read_end;
  PrivateFd write_end;
};

}  // namespace

absl::StatusOr<int> OwnLifeline() {
  auto& pipe = PerProcess<Pipe>();
  const std::lock_guard lock(pipe.mutex);
  if (!pipe.write_end.valid()) {
    std::array ends = {-1, -1};
    pipe.write_end =
        PrivateFd::Open([&ends] { return pipe2(ends.data(), O_CLOEXEC) == 0 ? ends[1] : -1; });
    if (!pipe.write_end.valid()) return SystemError("cannot create a pipe");
    pipe.read_end = Fd(ends[0]);
    fcntl(ends[0], F_SETOWN, getpid());  // F_GETOWN gives it back in the asker's PID namespace.
  }
  return pipe.read_end.get();
}

}  // namespace sccl
