// The .npy and .bin files of a dump.
#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "sccl/probe/metrics.h"

namespace sccl::compare {

// The bytes of the elements in a .npy file, which must be of `type`, or else unsigned integers of
// its size. The array may have any shape in C order.
absl::StatusOr<std::string_view> NpyElements(std::string_view file, DataType type);

// A file's elements, mapped into memory.
class SavedBuffer {
 public:
  // A file that is not named *.npy is the elements alone. Errors name the file.
  static absl::StatusOr<SavedBuffer> Open(const std::filesystem::path& path, DataType type,
                                          uint64_t count);

  // The buffer that `record` names, which must lie in the dump_tensor_data beside `dump_json`.
  static absl::StatusOr<SavedBuffer> OpenInDump(const std::filesystem::path& dump_json,
                                                const probe::TensorRecord& record);

  // Fresh memory in place of a file, which `fill` writes. Fails if the machine could not hold it.
  static absl::StatusOr<SavedBuffer> Make(DataType type, uint64_t count,
                                          absl::FunctionRef<void(std::byte*)> fill);

  probe::Elements elements() const { return elements_; }

 private:
  std::shared_ptr<void> mapping_;
  probe::Elements elements_;
};

}  // namespace sccl::compare
