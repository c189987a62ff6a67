// clang-format off
#include "sccl/kernels/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sccl/kernels/copy.cc"
#include "hwy/foreach_target.h"
#include "sccl/kernels/emit-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace sccl::HWY_NAMESPACE {
namespace {

struct Copier {
  using Element = std::byte;

  template <class D>
  HWY_INLINE hn::Vec<D> Vector(D d, size_t at) const {
    return LoadBytes(d, source + at);
  }
  HWY_INLINE std::byte Scalar(size_t at) const { return source[at]; }

  const std::byte* source;
};

void Copy(const Kernel& /*kernel*/, const Operands& operands) {
  Emit(Copier{operands.sources[0]}, operands);
}

Kernel CopyKernel() { return {.run = Copy}; }

}  // namespace
}  // namespace sccl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sccl {

HWY_EXPORT(CopyKernel);
Kernel FindCopyKernel() { return HWY_DYNAMIC_DISPATCH(CopyKernel)(); }

}  // namespace sccl
#endif
