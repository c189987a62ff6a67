// The directory of saved records.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sccl/dfx/dossier.h"

namespace sccl {

inline constexpr size_t kMostRecordFiles = 256;
inline constexpr uint64_t kMostRecordBytes = uint64_t{64} << 20;

// The directory that a value of SCCL_RECORD_DIR stands for. Empty if there is none.
std::string RecordDirectory(std::string_view setting);

// Writes a new private file, makes the directory if need be, and removes the oldest records beyond
// the limits above. `rank` tells the files of one communicator apart. Returns the file's path.
absl::StatusOr<std::string> SaveDossier(const std::string& directory, const Dossier& dossier,
                                        int rank);

// The paths of the records in `directory`, oldest first.
absl::StatusOr<std::vector<std::string>> ListRecords(const std::string& directory);

// An error is InvalidArgument, and starts with the path.
absl::StatusOr<Dossier> LoadDossier(const std::string& path);

}  // namespace sccl
