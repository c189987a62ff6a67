#include "sccl/os/doorbell.h"

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

namespace sccl {

void Doorbell::Sleep(absl::Duration limit) {
  const timespec timeout = absl::ToTimespec(limit);
  syscall(SYS_futex, &armed_, FUTEX_WAIT, 1, &timeout, nullptr, 0);
}

void Doorbell::Wake() {
  if (armed_.exchange(0) != 0) syscall(SYS_futex, &armed_, FUTEX_WAKE, 1, nullptr, nullptr, 0);
}

}  // namespace sccl
