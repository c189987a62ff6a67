// clang-format off
#include "sccl/kernels/copy.h"

#include "sccl/kernels/targets.h"
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "sccl/kernels/copy.cc"
#include "hwy/foreach_target.h"
#include "sccl/kernels/emit-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace sccl::HWY_NAMESPACE {
namespace {

struct Reader {
  using Element = std::byte;

  template <class D>
  HWY_INLINE hn::Vec<D> Vector(D d, size_t at) const {
    return LoadBytes(d, source + at);
  }
  HWY_INLINE std::byte Scalar(size_t at) const { return source[at]; }

  const std::byte* source;
};

void Copy(std::byte* to, const std::byte* from, size_t bytes, const Hints& hints) {
#if HWY_TARGET <= HWY_AVX3 && HWY_ARCH_X86
  // These processors' string move, which memcpy uses, overwrites whole lines without reading them.
  constexpr size_t kWorthStringMove = 16384;
  if (bytes >= kWorthStringMove && !hints.bypass_cache && hints.take_over == nullptr) {
    std::memcpy(to, from, bytes);
    return;
  }
#endif
  Emit(Reader{from}, bytes, to, hints);
}

Copier::Loop CopyLoop() { return Copy; }

}  // namespace
}  // namespace sccl::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sccl {

HWY_EXPORT(CopyLoop);
Copier::Copier() : loop_(HWY_DYNAMIC_DISPATCH(CopyLoop)()) {}

}  // namespace sccl
#endif
