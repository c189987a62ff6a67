#include "sccl/device/runtime.h"

#include "absl/strings/str_cat.h"

namespace sccl::device {
namespace {

Runtime* installed = nullptr;

}  // namespace

absl::StatusOr<Runtime*> GetRuntime() {
  if (installed != nullptr) return installed;
  return absl::InvalidArgumentError(
      "this SCCL was built for host memory only; for GPUs, build it with --config=rocm or "
      "--config=cuda, or give pip SCCL_FLAVOUR=rocm or cuda");
}

void InstallRuntime(std::unique_ptr<Runtime> runtime) { installed = runtime.release(); }

absl::Status CheckDevice(Runtime& runtime, int device) {
  const absl::StatusOr<int> count = runtime.DeviceCount();
  if (!count.ok() || (device >= 0 && device < *count)) return count.status();
  return absl::InvalidArgumentError(absl::StrCat(
      "device is ", device, "; expected SCCL_HOST (-1) or one of the ", *count, " GPUs"));
}

absl::Status WrongStream(int owner, int device) {
  return absl::InvalidArgumentError(
      absl::StrCat("the stream belongs to GPU ", owner, "; expected one of GPU ", device));
}

}  // namespace sccl::device
