// Where `sccl doctor` and `sccl trace` get their dossiers.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "cli/flags.h"
#include "cli/printable.h"
#include "sccl/bootstrap/consultation.h"

namespace sccl::cli {

struct Sources {
  // The flags that both commands take.
  std::vector<Flag> Flags();

  // From `paths`, which are files or directories, else the last saved records, else running jobs.
  absl::StatusOr<Consultation> Gather(std::vector<std::string> paths) const;

  bool last = false;
  int pid = 0;  // Keeps only the communicators that this process is in.
};

}  // namespace sccl::cli
