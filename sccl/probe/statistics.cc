// Data is taken in blocks that fit the first-level cache. A block is summed as if all of it were
// finite, and only one whose sum is not goes round again, with masks.

#include "sccl/probe/statistics.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "sccl/kernels/float_mode.h"

// clang-format off
#include "sccl/kernels/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sccl/probe/statistics.cc"
#include "hwy/foreach_target.h"
#include "hwy/highway.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace sccl::probe::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr size_t kBlock = 4096;

// Highway's emulation of the conversion loses infinities.
constexpr bool kConvertsFloat16 = HWY_ARCH_X86 == 0 || HWY_TARGET <= HWY_AVX2;

template <class D>
HWY_INLINE hn::Vec<D> LoadAt(D d, const std::byte* values, size_t index) {
  return hn::BitCast(
      d, hn::LoadU(hn::Repartition<uint8_t, D>(),
                   reinterpret_cast<const uint8_t*>(values) + index * sizeof(hn::TFromD<D>)));
}

template <class T>
HWY_INLINE auto ElementAt(const std::byte* values, size_t index) {
  T element;
  std::memcpy(&element, values + index * sizeof(T), sizeof(T));
  return Widen(element);
}

// Without kMasks, the result is right only if its sum is finite.
template <class F, bool kMasks>
HWY_NOINLINE Summary Scan(const std::byte* values, size_t count, uint64_t first_index) {
  const hn::ScalableTag<F> d;
  const hn::ScalableTag<double> wide;
  const size_t lanes = hn::Lanes(d);
  Summary summary = Summary::Empty();
  auto high = hn::Neg(hn::Inf(d));
  auto low = hn::Inf(d);
  // Separate chains, so that no addition waits for the one before.
  hn::Vec<decltype(wide)> sums[4];
  hn::Vec<decltype(wide)> squares[4];
  for (int i = 0; i < 4; ++i) sums[i] = squares[i] = hn::Zero(wide);
  size_t at = 0;
  while (at + 2 * lanes <= count) {
#pragma GCC unroll 2
    for (int chain = 0; chain < 4; chain += 2, at += lanes) {
      auto vector = LoadAt(d, values, at);
      if constexpr (kMasks) {
        const auto finite = hn::IsFinite(vector);
        summary.nans += hn::CountTrue(d, hn::IsNaN(vector));
        summary.positive_infinities += hn::CountTrue(d, hn::Eq(vector, hn::Inf(d)));
        summary.negative_infinities += hn::CountTrue(d, hn::Eq(vector, hn::Neg(hn::Inf(d))));
        if (summary.first_bad == Summary::kNoIndex && !hn::AllTrue(d, finite)) {
          summary.first_bad = first_index + at + hn::FindKnownFirstTrue(d, hn::Not(finite));
        }
        high = hn::Max(high, hn::IfThenElse(finite, vector, high));
        low = hn::Min(low, hn::IfThenElse(finite, vector, low));
        vector = hn::IfThenElseZero(finite, vector);
      } else {
        high = hn::Max(high, vector);
        low = hn::Min(low, vector);
      }
      if constexpr (std::is_same_v<F, float>) {
        const auto upper = hn::PromoteUpperTo(wide, vector);
        const auto lower = hn::PromoteLowerTo(wide, vector);
        sums[chain] = hn::Add(sums[chain], lower);
        sums[chain + 1] = hn::Add(sums[chain + 1], upper);
        squares[chain] = hn::MulAdd(lower, lower, squares[chain]);
        squares[chain + 1] = hn::MulAdd(upper, upper, squares[chain + 1]);
      } else {
        sums[chain] = hn::Add(sums[chain], vector);
        squares[chain] = hn::MulAdd(vector, vector, squares[chain]);
      }
    }
  }
  summary.max = hn::ReduceMax(d, high);
  summary.min = hn::ReduceMin(d, low);
  summary.sum = hn::ReduceSum(wide, hn::Add(hn::Add(sums[0], sums[1]), hn::Add(sums[2], sums[3])));
  summary.squares = hn::ReduceSum(
      wide, hn::Add(hn::Add(squares[0], squares[1]), hn::Add(squares[2], squares[3])));
  for (; at < count; ++at) summary.Add(ElementAt<F>(values, at), first_index + at);
  return summary;
}

template <class F>
Summary ScanFloats(const void* values, size_t count, uint64_t first_index) {
  const auto* const bytes = static_cast<const std::byte*>(values);
  const Summary hopeful = Scan<F, false>(bytes, count, first_index);
  return std::isfinite(hopeful.sum) ? hopeful : Scan<F, true>(bytes, count, first_index);
}

template <class T>
Summary ScanBlock(const std::byte* values, size_t count, uint64_t first_index) {
  if constexpr (std::is_floating_point_v<T>) {
    return ScanFloats<T>(values, count, first_index);
  } else {
    using F = std::conditional_t<sizeof(T) <= 2, float, double>;
    HWY_ALIGN F widened[kBlock];
    size_t at = 0;
    if constexpr (std::is_same_v<T, Float16> && kConvertsFloat16) {
      const hn::ScalableTag<float> d;
      const hn::Rebind<hwy::float16_t, decltype(d)> halves;
      for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
        hn::Store(hn::PromoteTo(d, LoadAt(halves, values, at)), d, widened + at);
      }
    }
    for (; at < count; ++at) widened[at] = static_cast<F>(ElementAt<T>(values, at));
    return ScanFloats<F>(widened, count, first_index);
  }
}

Summary ScanView(const View& view) {
  const auto scan = VisitType(view.type(), []<class T>(T) { return &ScanBlock<T>; });
  const size_t size = SizeOf(view.type());
  Summary total = Summary::Empty();
  uint64_t index = 0;
  for (auto run : view.runs()) {
    while (!run.empty()) {
      const size_t count = std::min(kBlock, run.size() / size);
      total.Merge(scan(run.data(), count, index));
      run = run.subspan(count * size);
      index += count;
    }
  }
  return total;
}

}  // namespace
}  // namespace sccl::probe::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sccl::probe {

HWY_EXPORT(ScanView);

Summary Summarize(const View& view) {
  const StandardFloatMode mode;
  return HWY_DYNAMIC_DISPATCH(ScanView)(view);
}

}  // namespace sccl::probe
#endif
