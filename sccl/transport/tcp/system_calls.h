// The C library's wrappers are cancellation points. That costs two atomic operations a call, and
// would let a thread be cancelled with a link locked.
#pragma once

#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <span>

namespace sccl::tcp {

inline msghdr MessageOf(std::span<iovec> parts) {
  msghdr message{};
  message.msg_iov = parts.data();
  message.msg_iovlen = parts.size();
  return message;
}

inline ssize_t SendParts(int socket, std::span<iovec> parts) {
  if (parts.size() == 1) {
    return syscall(SYS_sendto, socket, parts[0].iov_base, parts[0].iov_len, MSG_NOSIGNAL, nullptr,
                   0);
  }
  const msghdr message = MessageOf(parts);
  return syscall(SYS_sendmsg, socket, &message, MSG_NOSIGNAL);
}

inline ssize_t ReceiveParts(int socket, std::span<iovec> parts) {
  if (parts.size() == 1) {
    return syscall(SYS_recvfrom, socket, parts[0].iov_base, parts[0].iov_len, 0, nullptr, nullptr);
  }
  msghdr message = MessageOf(parts);
  return syscall(SYS_recvmsg, socket, &message, 0);
}

}  // namespace sccl::tcp
