// For tests of the drop-in on the stand-in runtime.
#pragma once

namespace sccl::compat {

inline constexpr int kStandInFnuzGpu = 1;

inline constinit thread_local int stand_in_current_gpu = 0;

}  // namespace sccl::compat
