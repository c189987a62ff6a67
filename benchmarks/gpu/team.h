// Runs ranks as threads or processes, and lets them meet without any of the libraries under test.
// They always run in children of the caller, so a crash or a hang costs one team and no more.
#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>
#include <type_traits>

#include "absl/status/status.h"
#include "absl/status/statusor.h"
#include "sccl/core/status.h"

namespace sccl::bench {

inline constexpr int kMaxRanks = 64;

// `count` zeroed Ts that children share with their parent.
template <class T>
absl::StatusOr<std::shared_ptr<T[]>> ShareWithChildren(size_t count = 1) {
  static_assert(std::is_trivially_destructible_v<T>);
  const size_t bytes = count * sizeof(T);
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return SystemError("cannot map memory");
  return std::shared_ptr<T[]>(static_cast<T*>(memory), [bytes](T* done) { munmap(done, bytes); });
}

// One rank's view of its team.
class Team {
 public:
  struct Shape {
    int ranks;
    bool processes;
    int timeout_seconds;  // The longest time from one meeting to the next.
  };

  // Returns when `body` has returned on every rank, or with the first failure, having ended the
  // others. The calling process must have one thread and no other children.
  static absl::Status Run(const Shape& shape, const std::function<absl::Status(Team&)>& body);

  int rank() const { return rank_; }
  int ranks() const { return ranks_; }

  // Says what this rank is about to do, for the message if it fails.
  void Announce(std::string_view activity);

  // Return once every rank has called.
  void Meet();
  double Max(double value);

 private:
  struct Board;

  Team(Board& board, int rank, int ranks) : board_(board), rank_(rank), ranks_(ranks) {}

  Board& board_;
  int rank_;
  int ranks_;
};

}  // namespace sccl::bench
