#pragma once

#include <utility>

#include "absl/functional/function_ref.h"
#include "sccl/os/fd.h"

namespace sccl {

// Owns a descriptor that a forked child closes at once. A child that kept it would hold its name,
// or hide from peers that this process has ended.
class PrivateFd {
 public:
  // Runs `open`, which returns a descriptor or -1, with no fork in between. Keeps its errno.
  static PrivateFd Open(absl::FunctionRef<int()> open);

  PrivateFd() = default;
  PrivateFd(PrivateFd&&) = default;
  PrivateFd& operator=(PrivateFd other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~PrivateFd();

  int get() const { return fd_.get(); }
  bool valid() const { return fd_.valid(); }

 private:
  Fd fd_;
};

using Socket = PrivateFd;

}  // namespace sccl
