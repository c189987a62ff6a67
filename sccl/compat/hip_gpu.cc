#include <hip/hip_runtime_api.h>

#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "sccl/compat/gpu.h"

namespace sccl::compat {

absl::StatusOr<int> CurrentGpu() {
  int gpu = 0;
  const hipError_t error = hipGetDevice(&gpu);
  if (error == hipSuccess) return gpu;
  static_cast<void>(hipGetLastError());  // So that the program's own checks do not find it.
  return absl::UnknownError(absl::StrCat("cannot find a GPU: ", hipGetErrorString(error)));
}

bool HasFnuzFloats([[maybe_unused]] int gpu) {
#ifdef __HIP_PLATFORM_AMD__
  static const auto* const by_gpu = [] {
    int count = 0;
    auto* const answers =
        new std::vector<bool>(hipGetDeviceCount(&count) == hipSuccess ? count : 0);
    for (size_t i = 0; i < answers->size(); ++i) {
      hipDeviceProp_t properties{};
      (*answers)[i] = hipGetDeviceProperties(&properties, static_cast<int>(i)) == hipSuccess &&
                      std::string_view(properties.gcnArchName).starts_with("gfx94");
    }
    return answers;
  }();
  return static_cast<size_t>(gpu) < by_gpu->size() && (*by_gpu)[gpu];
#else
  return false;
#endif
}

}  // namespace sccl::compat
