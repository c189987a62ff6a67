// Include before Highway. Names the targets that SCCL does not compile for: those that add nothing
// to a neighbour for these loops, and those whose vectors cannot be kept in arrays.
#pragma once

#define HWY_DISABLED_TARGETS                                                                \
  (HWY_AVX3_SPR | HWY_AVX3_ZEN4 | HWY_AVX3_DL | HWY_SSE4 | HWY_SSSE3 | HWY_SVE | HWY_SVE2 | \
   HWY_SVE_256 | HWY_SVE2_128 | HWY_NEON_BF16 | HWY_NEON)
