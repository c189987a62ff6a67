// An operation that a user builds, from sends and receives or by means of their own. It takes a
// number among the collectives, and so gets their records and diagnosis.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "sccl/dfx/recorder.h"
#include "sccl/engine/host/collectives.h"

namespace sccl::host {

// For one thread at a time, while no call is queued.
class CustomOperation {
 public:
  // Calls after number `compared_calls` are not compared with other ranks'.
  CustomOperation(Collectives& collectives, Recorder& recorder, uint64_t compared_calls)
      : collectives_(collectives), recorder_(recorder), compared_calls_(compared_calls) {}

  absl::Status Begin(const CallRecord& record);
  absl::Status AddTask(TaskKind kind, int peer, const void* source, void* destination,
                       uint64_t bytes);
  absl::Status Wait(int peer, absl::FunctionRef<bool()> ready);
  absl::Status End();

 private:
  absl::Status CheckBegun() const;
  absl::Status Compare() const;

  Collectives& collectives_;
  Recorder& recorder_;
  uint64_t compared_calls_;
  Signature signature_;
  std::optional<uint64_t> number_;
};

}  // namespace sccl::host
