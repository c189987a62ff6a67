#pragma once

// clang-format off
#include "sccl/kernels/targets.h"
#include "gtest/gtest.h"
#include "hwy/targets.h"
// clang-format on

namespace sccl::test {

// Runs `body` once for each of SCCL's SIMD targets that this processor has, as if it had no better
// one. Communicators and kernels must be made inside it.
template <class Body>
void ForEachSimdTarget(Body body) {
  const int64_t supported = hwy::SupportedTargets();
  for (int64_t left = supported; left != 0; left &= left - 1) {
    const int64_t target = left & -left;
    if ((target & HWY_TARGETS) == 0) continue;
    SCOPED_TRACE(hwy::TargetName(target));
    hwy::SetSupportedTargetsForTest(left);
    body();
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace sccl::test
