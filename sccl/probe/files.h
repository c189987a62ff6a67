// The files of a dump. Each appears by renaming, so a reader never meets half of one.
#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/functional/function_ref.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "sccl/os/fd.h"

namespace sccl::probe {

// For one thread. A failure loses the file's news, and the first is logged.
class Files {
 public:
  // How a file that grows is put together.
  struct Shape {
    absl::FunctionRef<std::string()> head;
    std::string_view separator = "";
    std::string_view tail = "";  // Must last as long as the process.
  };

  // Writes a whole file. False if it could not.
  bool Save(const std::string& path, std::string_view header, std::span<const std::byte> data);

  // Adds an item to a file, which readers see once it is published. The first item for a path
  // replaces what another run has left there.
  void Append(const std::string& path, const Shape& shape, std::string_view item);

  // Adding to a published file starts with a copy of it. So a file is next due, in Uptime, only
  // when it has been open for many times as long as that took, which keeps the total time linear.
  absl::Duration NextDue() const;
  void Publish(absl::Duration due_by = absl::InfiniteDuration());

  // As for another run. Nothing may be unpublished.
  void Forget() { *this = Files(); }

 private:
  struct Growing {
    Fd part;  // Invalid once it has failed.
    std::string unwritten;
    std::string_view tail;
    absl::Duration due;
  };

  Growing Open(const std::string& path, const Shape& shape);
  // Cleans up after a failure, and says whether all is well.
  bool Check(const absl::Status& status, const std::string& path);

  absl::flat_hash_map<std::string, Growing> growing_;
  absl::flat_hash_set<std::string> published_;
  bool warned_ = false;
};

}  // namespace sccl::probe
