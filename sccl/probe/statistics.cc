// Data is taken in blocks that fit the first-level cache. A block is summed as if all of it were
// finite, and only one whose sum is not goes round again, with masks.

#include "sccl/probe/statistics.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <type_traits>

#include "sccl/kernels/float_mode.h"
#include "sccl/kernels/prefetch.h"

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
constexpr size_t kLookAhead =
    6 << 10;  // In bytes. The processor's own stops at the end of each page.

// Whether Highway widens it. Where the processor cannot, its emulation turns a NaN into an
// infinity.
template <class T>
constexpr bool kLoadsDirectly =
    std::is_floating_point_v<T> || std::is_same_v<T, Bfloat16> ||
    (std::is_same_v<T, Float16> && (HWY_ARCH_X86 == 0 || HWY_TARGET <= HWY_AVX2));

template <class T, class D>
HWY_INLINE hn::Vec<D> LoadAt(D d, const std::byte* values, size_t index) {
  using Half = std::conditional_t<std::is_same_v<T, Float16>, hwy::float16_t, hwy::bfloat16_t>;
  const hn::Rebind<std::conditional_t<IsSmallFloat<T>, Half, T>, D> stored;
  const auto* const bytes = reinterpret_cast<const uint8_t*>(values) + index * sizeof(T);
  Prefetch(bytes + kLookAhead);
  const auto vector =
      hn::BitCast(stored, hn::LoadU(hn::Repartition<uint8_t, decltype(stored)>(), bytes));
  if constexpr (IsSmallFloat<T>) {
    return hn::PromoteTo(d, vector);
  } else {
    return vector;
  }
}

template <class T>
HWY_INLINE auto ElementAt(const std::byte* values, size_t index) {
  T element;
  std::memcpy(&element, values + index * sizeof(T), sizeof(T));
  return Widen(element);
}

// The first four figures, in each lane.
template <class D>
class Lanes {
 public:
  // An implicit one would not be compiled for the target.
  HWY_INLINE Lanes()
      : max_(hn::Neg(hn::Inf(D()))), min_(hn::Inf(D())), sum_(hn::Zero(Wide())), squares_(sum_) {}

  HWY_INLINE void Add(hn::Vec<D> finite, hn::Vec<D> for_max, hn::Vec<D> for_min) {
    max_ = hn::Max(max_, for_max);
    min_ = hn::Min(min_, for_min);
    if constexpr (std::is_same_v<hn::TFromD<D>, float>) {
      const auto lower = hn::PromoteLowerTo(Wide(), finite);
      const auto upper = hn::PromoteUpperTo(Wide(), finite);
      sum_ = hn::Add(sum_, hn::Add(lower, upper));
      squares_ = hn::MulAdd(lower, lower, hn::MulAdd(upper, upper, squares_));
    } else {
      sum_ = hn::Add(sum_, finite);
      squares_ = hn::MulAdd(finite, finite, squares_);
    }
  }

  HWY_INLINE void AddAll(hn::Vec<D> vector) { Add(vector, vector, vector); }

  // Counts the others in `summary`.
  HWY_INLINE void AddFinite(hn::Vec<D> vector, uint64_t index, Summary& summary) {
    const D d;
    const auto finite = hn::IsFinite(vector);
    summary.nans += hn::CountTrue(d, hn::IsNaN(vector));
    summary.positive_infinities += hn::CountTrue(d, hn::Eq(vector, hn::Inf(d)));
    summary.negative_infinities += hn::CountTrue(d, hn::Eq(vector, hn::Neg(hn::Inf(d))));
    if (summary.first_bad == Summary::kNoIndex && !hn::AllTrue(d, finite)) {
      summary.first_bad = index + hn::FindKnownFirstTrue(d, hn::Not(finite));
    }
    Add(hn::IfThenElseZero(finite, vector), hn::IfThenElse(finite, vector, max_),
        hn::IfThenElse(finite, vector, min_));
  }

  HWY_INLINE void Merge(const Lanes& other) {
    max_ = hn::Max(max_, other.max_);
    min_ = hn::Min(min_, other.min_);
    sum_ = hn::Add(sum_, other.sum_);
    squares_ = hn::Add(squares_, other.squares_);
  }

  HWY_INLINE Summary Total() const {
    return {hn::ReduceMax(D(), max_),
            hn::ReduceMin(D(), min_),
            hn::ReduceSum(Wide(), sum_),
            hn::ReduceSum(Wide(), squares_),
            0,
            0,
            0,
            Summary::kNoIndex};
  }

 private:
  using Wide = hn::Repartition<double, D>;

  hn::Vec<D> max_;
  hn::Vec<D> min_;
  hn::Vec<Wide> sum_;
  hn::Vec<Wide> squares_;
};

template <class T, class D>
HWY_INLINE void AddTwoVectors(const std::byte* values, size_t at, Lanes<D>& one, Lanes<D>& other) {
  const D d;
  if constexpr (std::is_same_v<T, Bfloat16>) {
    // Even and odd elements, which widen with no shuffle.
    const hn::RebindToUnsigned<D> words;
    const auto pairs = hn::BitCast(words, LoadAt<float>(d, values, at / 2));
    one.AddAll(hn::BitCast(d, hn::ShiftLeft<16>(pairs)));
    other.AddAll(hn::BitCast(d, hn::And(pairs, hn::Set(words, 0xffff0000))));
  } else {
    one.AddAll(LoadAt<T>(d, values, at));
    other.AddAll(LoadAt<T>(d, values, at + hn::Lanes(d)));
  }
}

template <class T>
HWY_NOINLINE Summary ScanFloats(const std::byte* values, size_t count, uint64_t first_index) {
  using D = hn::ScalableTag<Accumulator<T>>;
  const size_t lanes = hn::Lanes(D());
  const size_t whole = count - count % (4 * lanes);
  // Four chains, so that no addition waits for the one before.
  Lanes<D> a;
  Lanes<D> b;
  Lanes<D> c;
  Lanes<D> d;
  for (size_t at = 0; at < whole; at += 4 * lanes) {
    AddTwoVectors<T>(values, at, a, b);
    AddTwoVectors<T>(values, at + 2 * lanes, c, d);
  }
  a.Merge(b);
  c.Merge(d);
  a.Merge(c);
  Summary summary = a.Total();
  if (!std::isfinite(summary.sum)) {
    summary = Summary::Empty();
    Lanes<D> masked;
    for (size_t at = 0; at < whole; at += lanes) {
      masked.AddFinite(LoadAt<T>(D(), values, at), first_index + at, summary);
    }
    summary.Merge(masked.Total());
  }
  for (size_t at = whole; at < count; ++at) summary.Add(ElementAt<T>(values, at), first_index + at);
  return summary;
}

template <class T>
Summary ScanBlock(const std::byte* values, size_t count, uint64_t first_index) {
  if constexpr (kLoadsDirectly<T>) {
    return ScanFloats<T>(values, count, first_index);
  } else {
    using F = std::conditional_t<sizeof(T) <= 2, float, double>;
    HWY_ALIGN F widened[kBlock];
    for (size_t at = 0; at < count; ++at) widened[at] = static_cast<F>(ElementAt<T>(values, at));
    return ScanFloats<F>(reinterpret_cast<const std::byte*>(widened), count, first_index);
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
