// What the noticeboards share: interruptible waits, and requests and replies on a stream socket.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <utility>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "sccl/bootstrap/launcher/noticeboard.h"

namespace sccl {

// How often a wait polls its interruption.
inline constexpr int kPollMilliseconds = 10;

// Ends the errors after which the launcher is of no more help.
inline constexpr char kMeetElsewhere[] = "set SCCL_COMM_ID=host:port to meet without the launcher";

// For a wait that no caller can interrupt.
Noticeboard::Interruption GiveUpAfter(absl::Duration patience);

// Polls `interruption`, and adds to its error what was `awaited`.
absl::Status CheckInterruption(const Noticeboard::Interruption& interruption,
                               std::string_view awaited);

// Borrows a socket and an interruption. It changes none of the socket's flags and reads no more
// than it is asked to, so other code may use the socket before and after.
class Conversation {
 public:
  // `server` names the other end in errors.
  Conversation(int socket, std::string server, const Noticeboard::Interruption& interruption)
      : socket_(socket), server_(std::move(server)), interruption_(interruption) {}

  // Names whom the next waits are for, if that is not the server itself.
  void WaitFor(std::string_view whom);
  // Polls the interruption, and then sleeps until it is due again or the socket has `events`.
  absl::Status Pause(short events = 0) const;

  absl::Status Send(std::string_view bytes) const;
  absl::StatusOr<std::string> Receive(size_t bytes) const;
  // Without its line feed. Fails if it is longer than `max_bytes`.
  absl::StatusOr<std::string> ReceiveLine(size_t max_bytes) const;

  // The error for a reply that the protocol does not allow.
  absl::Status Unexpected(std::string_view what) const;

 private:
  int socket_;
  std::string server_;
  std::string awaited_ = server_;
  const Noticeboard::Interruption& interruption_;
};

}  // namespace sccl
