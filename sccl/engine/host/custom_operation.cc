#include "sccl/engine/host/custom_operation.h"

#include <utility>

#include "sccl/core/status.h"
#include "sccl/dfx/verdict.h"

namespace sccl::host {

absl::Status CustomOperation::Begin(const CallRecord& record) {
  if (number_)
    return absl::FailedPreconditionError("an operation is open; call scclOperationEnd first");
  number_ = collectives_.TakeNumber();
  signature_ = record.signature;
  collectives_.mesh().board().own().Start(*number_, record, Ticks());
  return Compare();
}

absl::Status CustomOperation::AddTask(TaskKind kind, int peer, const void* source,
                                      void* destination, uint64_t bytes) {
  SCCL_RETURN_IF_ERROR(CheckBegun());
  recorder_.FinishTransfers(/*timed=*/true);
  recorder_.NoteTask(kind, peer, source, destination, bytes);
  return absl::OkStatus();
}

absl::Status CustomOperation::Wait(int peer, absl::FunctionRef<bool()> ready) {
  SCCL_RETURN_IF_ERROR(AddTask(TaskKind::kWait, peer, nullptr, nullptr, 0));
  if (!Await(collectives_.mesh(), {peer}, ready)) return collectives_.mesh().board().failure();
  recorder_.FinishTransfers(/*timed=*/true);
  return absl::OkStatus();
}

absl::Status CustomOperation::End() {
  SCCL_RETURN_IF_ERROR(CheckBegun());
  SCCL_RETURN_IF_ERROR(Compare());
  recorder_.FinishTransfers(/*timed=*/true);
  RankEntry& own = collectives_.mesh().board().own();
  own.TimeEnd(*std::exchange(number_, std::nullopt));
  own.Finish(own.head());
  return absl::OkStatus();
}

absl::Status CustomOperation::CheckBegun() const {
  return number_
             ? absl::OkStatus()
             : absl::FailedPreconditionError("no operation is open; call scclOperationBegin first");
}

// No message carries its signature. Of two neighbours that share a board, the later to begin sees
// the other's record.
absl::Status CustomOperation::Compare() const {
  if (*number_ > compared_calls_) return absl::OkStatus();
  const Board& board = collectives_.mesh().board();
  const auto [rank, size] = board.position();
  for (const int peer : {(rank + 1) % size, (rank + size - 1) % size}) {
    if (board.IsSharer(peer) &&
        board.entry(peer).SignatureOf(*number_).value_or(signature_) != signature_) {
      return FailOnMismatch(board, "the ranks' operations differ");
    }
  }
  return absl::OkStatus();
}

}  // namespace sccl::host
