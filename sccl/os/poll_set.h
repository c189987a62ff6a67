#pragma once

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <span>
#include <utility>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "sccl/core/status.h"
#include "sccl/os/fd.h"

namespace sccl {

// Returns when one of `watched` is ready, or after `limit`. Negative descriptors are passed over.
inline void Poll(std::span<pollfd> watched, absl::Duration limit) {
  const timespec timeout = absl::ToTimespec(std::max(limit, absl::ZeroDuration()));
  ppoll(watched.data(), watched.size(), limit == absl::InfiniteDuration() ? nullptr : &timeout,
        nullptr);
}

// Lets any thread end another's Poll.
class Waker {
 public:
  static absl::StatusOr<Waker> Create() {
    Waker waker;
    waker.fd_ = Fd(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    if (!waker.fd_.valid()) return SystemError("cannot create an event descriptor");
    return waker;
  }

  pollfd watch() const { return {fd_.get(), POLLIN, 0}; }
  void Wake() const { eventfd_write(fd_.get(), 1); }
  void Reset() const {
    eventfd_t ignored = 0;
    eventfd_read(fd_.get(), &ignored);
  }

 private:
  Fd fd_;
};

}  // namespace sccl
