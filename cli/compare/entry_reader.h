// Reads a dump.json entry by entry.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "cli/compare/json_stream.h"
#include "sccl/probe/record.h"

namespace sccl::compare {

// Takes any spacing and any order of keys, and ignores keys that it does not know.
class EntryReader {
 public:
  explicit EntryReader(Fd file) : stream_(std::move(file)) {}

  // The next entry, or nothing once the whole file has been read and found to be a dump. Errors are
  // InvalidArgument, and do not name the file.
  absl::StatusOr<std::optional<probe::Entry>> Next();

  uint64_t position() const { return stream_.position(); }

 private:
  enum class Place { kStart, kTop, kData, kEnd };

  // The key of an object's next member, or nothing at the object's end.
  absl::StatusOr<std::optional<std::string>> NextKey();
  absl::Status ReadTopMember(const std::string& key);
  absl::Status Open();
  absl::Status Unexpected(std::string_view expected);

  JsonStream stream_;
  Place place_ = Place::kStart;
  bool first_member_ = true;
  bool has_format_ = false;
  bool has_version_ = false;
};

}  // namespace sccl::compare
