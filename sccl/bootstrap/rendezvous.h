// How the ranks of a new communicator find each other on one host: rank 0 listens under a name
// that all know, and passes on what each rank contributes.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "sccl/bootstrap/notice.h"
#include "sccl/core/call.h"
#include "sccl/os/clock.h"
#include "sccl/os/fd.h"
#include "sccl/os/local_socket.h"

namespace sccl {

// Rank 0 holds a socket for each rank, and every rank two descriptors for each process.
inline constexpr int kMaxRanks = 1024;

struct Contribution {
  std::string bytes;
  std::vector<int> fds;  // Not owned.
};

// The abstract socket on which rank 0 listens.
std::string SocketNameOf(const std::string& meeting);

class Rendezvous {
 public:
  struct Options {
    std::string meeting;  // Any text that is the same on these ranks, and on no others meanwhile.
    Position position;
    absl::Duration timeout;  // For all exchanges together.
    // Polled while waiting. An error ends the wait, and is passed to the other ranks.
    std::function<absl::Status()> interruption;
  };

  explicit Rendezvous(Options options);

  // Gives every rank all ranks' contributions, in rank order. If any rank contributes an error,
  // dies or stays away, every rank gets an error that names it. Once the first exchange is over,
  // the meeting's name is free again.
  absl::StatusOr<std::vector<Packet>> Exchange(const absl::StatusOr<Contribution>& own);

 private:
  using Packets = std::vector<std::optional<Packet>>;

  absl::StatusOr<std::vector<Packet>> Lead(const absl::StatusOr<Contribution>& own);
  absl::Status Collect(Packets& packets);
  void Admit(Socket& socket, Packets& packets);
  void Hear(int rank, Packets& packets);
  void Record(Notice notice, std::vector<Fd> fds, Packets& packets);

  absl::StatusOr<std::vector<Packet>> Follow(const absl::StatusOr<Contribution>& own);
  absl::Status Join();

  // Keeps the first failure, and leaves other ranks only a moment more to come and hear of it.
  void NoteFailure(const absl::Status& failure);
  Notice MakeNotice(int rank, absl::StatusCode code, std::string body) const;
  absl::Status Send(const Socket& socket, const Notice& notice, std::span<const int> fds);
  absl::Status Wait(std::span<const int> fds, absl::Duration limit);
  absl::Status TimedOut(std::string_view what) const;

  Options options_;
  std::string socket_name_;
  absl::Duration deadline_;
  SuspensionDetector suspension_;
  absl::Status failure_;
  bool met_ = false;
  std::vector<Socket> sockets_;  // By rank on rank 0; elsewhere the one to rank 0.
};

}  // namespace sccl
