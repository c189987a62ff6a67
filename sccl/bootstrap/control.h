// The control thread: one per process, off the data path, and only while a communicator exists.
// It marks dead peers at once, compares the signatures of ranks that wait for each other, reports
// stalls and enforces the timeout. It also answers `sccl doctor`. It acts only through the board.
#pragma once

#include <memory>
#include <utility>

#include "absl/status/statusor.h"
#include "sccl/bootstrap/ward.h"

namespace sccl {

// The control thread looks after a ward for as long as this lives.
class Guardianship {
 public:
  static absl::StatusOr<std::unique_ptr<Guardianship>> Begin(Ward ward);

  Guardianship(const Guardianship&) = delete;
  Guardianship& operator=(const Guardianship&) = delete;
  ~Guardianship();

  const Ward& ward() const { return ward_; }

 private:
  explicit Guardianship(Ward ward) : ward_(std::move(ward)) {}

  Ward ward_;
};

}  // namespace sccl
