#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sccl/bootstrap/launcher/launcher.h"
#include "sccl/os/address.h"

namespace sccl {

// A launcher's means of passing one short text from rank 0 to the other ranks of its job, which may
// be on other hosts.
class Noticeboard {
 public:
  // Polled while waiting. An error ends the wait: Share returns it, and adds what it was waiting
  // for to the message.
  using Interruption = std::function<absl::Status()>;

  virtual ~Noticeboard() = default;

  // An address that every rank is known to reach, if the launcher names one. On the host that has
  // it, it may be a loopback address. Before Share, finding it may take a few seconds.
  virtual std::optional<Address> landmark() const { return std::nullopt; }

  // Every rank calls this, once per communicator and in the same order. Rank 0 gives `text`, which
  // is at most 512 characters of printable ASCII; all ranks get it, once all have called.
  virtual absl::StatusOr<std::string> Share(const std::string& text,
                                            const Interruption& interruption) = 0;
};

// The noticeboard of the launcher that DetectJob found, or null if it has none. Does not block.
absl::StatusOr<std::unique_ptr<Noticeboard>> OpenNoticeboard(const Job& job);

}  // namespace sccl
