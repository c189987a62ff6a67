// Reductions that widen, combine and round in registers, in one pass.

// clang-format off
#include "sccl/kernels/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sccl/kernels/reduce.cc"
#include "hwy/foreach_target.h"
#include "sccl/kernels/blockwise.h"
#include "sccl/kernels/emit-inl.h"
#include "sccl/kernels/lanes-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace sccl::HWY_NAMESPACE {
namespace {

// With kPair there are exactly two sources, whose addresses then stay in registers.
template <class T, ReduceOp kOp, bool kPair>
class Reducer {
 public:
  using Element = T;

  HWY_INLINE explicit Reducer(const Operands& operands)
      : sources_(operands.sources),
        count_(kPair ? 2 : operands.source_count),
        first_(sources_[0]),
        last_(sources_[count_ - 1]) {}

  template <class D>
  HWY_INLINE hn::Vec<D> Vector(D d, size_t at) const {
    Sums<T, D> total = kPair ? Pair(d, first_ + at, last_ + at) : Tree(d, at);
    if constexpr (kOp == ReduceOp::kAvg) {
      const auto ranks = hn::Set(typename Sums<T, D>::Tag(), static_cast<Accumulator<T>>(count_));
      total = {hn::Div(total.low, ranks), hn::Div(total.high, ranks)};
    }
    return NarrowLanes(d, total);
  }

  HWY_INLINE T Scalar(size_t at) const {
    const auto leaf = [this, at](int i) {
      T element;
      std::memcpy(&element, sources_[i] + at, sizeof(T));
      return Widen(element);
    };
    auto total = kPair ? Combine<kOp>(leaf(0), leaf(1)) : ReduceStrictly<kOp>(count_, leaf);
    if constexpr (kOp == ReduceOp::kAvg) total /= static_cast<Accumulator<T>>(count_);
    return Narrow<T>(total);
  }

 private:
  template <class D>
  HWY_INLINE static Sums<T, D> Pair(D d, const std::byte* a, const std::byte* b) {
    return CombineLanes<kOp>(WidenLanes<T>(d, a), WidenLanes<T>(d, b));
  }

  // The strict tree over sources [i, i + 4), or over as many of them as there are.
  template <class D>
  HWY_INLINE Sums<T, D> Quad(D d, int i, size_t at) const {
    if (i + 1 == count_) return WidenLanes<T>(d, last_ + at);
    const Sums<T, D> left = Pair(d, sources_[i] + at, sources_[i + 1] + at);
    if (i + 2 == count_) return left;
    if (i + 3 == count_) return CombineLanes<kOp>(left, WidenLanes<T>(d, last_ + at));
    return CombineLanes<kOp>(left, Pair(d, sources_[i + 2] + at, sources_[i + 3] + at));
  }

  // ReduceStrictly, with quads for leaves.
  template <class D>
  HWY_INLINE Sums<T, D> Tree(D d, size_t at) const {
    Sums<T, D> pending[kMaxTreeDepth];
    int depth = 0;
    for (int i = 0;; i += 4) {
      Sums<T, D> value = Quad(d, i, at);
      if (i + 4 >= count_) {
        while (depth > 0) value = CombineLanes<kOp>(pending[--depth], value);
        return value;
      }
      for (int carry = i / 4; (carry & 1) != 0; carry >>= 1) {
        value = CombineLanes<kOp>(pending[--depth], value);
      }
      pending[depth++] = value;
    }
  }

  const std::byte* const* sources_;
  int count_;
  const std::byte* first_;
  const std::byte* last_;
};

template <class T, ReduceOp kOp>
HWY_NOINLINE void ReduceMany(const Operands& operands) {
  Emit(Reducer<T, kOp, false>(operands), operands.count * sizeof(T), operands.destination,
       operands.hints);
}

template <class T, ReduceOp kOp>
void Reduce(const Kernel& /*kernel*/, const Operands& operands) {
  if (operands.source_count != 2) return ReduceMany<T, kOp>(operands);
  Emit(Reducer<T, kOp, true>(operands), operands.count * sizeof(T), operands.destination,
       operands.hints);
}

using Run = decltype(Kernel::run);

// Where the processor cannot, Highway's emulation turns a NaN into an infinity.
constexpr bool kConvertsFloat16 = !HWY_ARCH_X86 || HWY_TARGET <= HWY_AVX2;

// Null where there is no one-pass loop. Types whose bits behave alike share one.
template <class T>
Run RunFor(ReduceOp op) {
  using enum ReduceOp;
  if constexpr (std::is_same_v<T, Bool>) {
    if (op == kXor) return Reduce<T, kXor>;
    return op == kSum || op == kMax || op == kOr ? Reduce<T, kOr> : Reduce<T, kAnd>;
  } else if constexpr (std::is_integral_v<T>) {
    if (op == kSum) return Reduce<std::make_unsigned_t<T>, kSum>;
    if (op == kProd) return Reduce<std::make_unsigned_t<T>, kProd>;
    if (op == kAnd) return Reduce<std::make_unsigned_t<T>, kAnd>;
    if (op == kOr) return Reduce<std::make_unsigned_t<T>, kOr>;
    if (op == kXor) return Reduce<std::make_unsigned_t<T>, kXor>;
    if (op == kMin) return Reduce<T, kMin>;
    if (op == kMax) return Reduce<T, kMax>;
  } else if constexpr (sizeof(T) > 1 && (kConvertsFloat16 || !std::is_same_v<T, Float16>)) {
    if (op == kSum) return Reduce<T, kSum>;
    if (op == kProd) return Reduce<T, kProd>;
    if (op == kMin) return Reduce<T, kMin>;
    if (op == kMax) return Reduce<T, kMax>;
    if (op == kAvg) return Reduce<T, kAvg>;
  }
  return nullptr;
}

Run OnePassRun(DataType type, ReduceOp op) {
  return VisitType(type, [op]<class T>(T) { return RunFor<T>(op); });
}

}  // namespace
}  // namespace sccl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sccl {

HWY_EXPORT(OnePassRun);

Kernel FindReduceKernel(DataType type, DataType output_type, ReduceOp op) {
  const auto run = type == output_type ? HWY_DYNAMIC_DISPATCH(OnePassRun)(type, op) : nullptr;
  return {run != nullptr ? run : ReduceBlockwise, type, output_type, op};
}

}  // namespace sccl
#endif
