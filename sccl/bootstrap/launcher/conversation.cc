#include "sccl/bootstrap/launcher/conversation.h"

#include <poll.h>
#include <sys/socket.h>

#include "absl/strings/str_cat.h"
#include "sccl/core/status.h"
#include "sccl/os/clock.h"

namespace sccl {

Noticeboard::Interruption GiveUpAfter(absl::Duration patience) {
  return [deadline = Uptime() + patience] {
    return Uptime() < deadline ? absl::OkStatus() : absl::DeadlineExceededError("timed out");
  };
}

absl::Status CheckInterruption(const Noticeboard::Interruption& interruption,
                               std::string_view awaited) {
  const absl::Status status = interruption();
  if (status.ok()) return absl::OkStatus();
  return {status.code(), absl::StrCat(status.message(), " (waiting for ", awaited, ")")};
}

void Conversation::WaitFor(std::string_view whom) {
  awaited_ = absl::StrCat(whom, " to reach ", server_);
}

absl::Status Conversation::Pause(short events) const {
  SCCL_RETURN_IF_ERROR(CheckInterruption(interruption_, awaited_));
  pollfd watched{socket_, events, 0};
  poll(&watched, 1, kPollMilliseconds);
  return absl::OkStatus();
}

absl::Status Conversation::Send(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t sent = send(socket_, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) {
      bytes.remove_prefix(sent);
    } else if (errno == EAGAIN) {
      SCCL_RETURN_IF_ERROR(Pause(POLLOUT));
    } else {
      return SystemError(absl::StrCat("cannot write to ", server_));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> Conversation::Receive(size_t bytes) const {
  std::string reply(bytes, '\0');
  for (size_t done = 0; done < bytes;) {
    const ssize_t received = recv(socket_, &reply[done], bytes - done, MSG_DONTWAIT);
    if (received > 0) {
      done += received;
    } else if (received == 0) {
      return absl::UnavailableError(absl::StrCat(server_, " closed the connection"));
    } else if (errno == EAGAIN) {
      SCCL_RETURN_IF_ERROR(Pause(POLLIN));
    } else {
      return SystemError(absl::StrCat("cannot read from ", server_));
    }
  }
  return reply;
}

absl::StatusOr<std::string> Conversation::ReceiveLine(size_t max_bytes) const {
  for (std::string line; line.size() <= max_bytes;) {
    SCCL_ASSIGN_OR_RETURN(const std::string byte, Receive(1));
    if (byte == "\n") return line;
    line += byte;
  }
  return Unexpected(absl::StrCat("a line of over ", max_bytes, " bytes"));
}

absl::Status Conversation::Unexpected(std::string_view what) const {
  return absl::UnavailableError(absl::StrCat(server_, " answered with ", what));
}

}  // namespace sccl
