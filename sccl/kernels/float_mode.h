#pragma once

#include <cstdint>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

namespace sccl {

// While it lives, this thread's floats round to nearest, keep subnormals and do not trap, whatever
// mode the caller had set.
class StandardFloatMode {
 public:
  StandardFloatMode() : callers_(Get()) {
    if (Differs()) [[unlikely]] {
      Set((callers_ & ~kModeBits) | kStandard);
    }
  }
  ~StandardFloatMode() {
    if (Differs()) [[unlikely]] {
      Set(callers_);
    }
  }
  StandardFloatMode(const StandardFloatMode&) = delete;
  StandardFloatMode& operator=(const StandardFloatMode&) = delete;

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kModeBits = 0xffc0;  // MXCSR: FTZ, rounding, exception masks, DAZ.
  static constexpr uint64_t kStandard = 0x1f80;
  static uint64_t Get() { return _mm_getcsr(); }
  static void Set(uint64_t mode) { _mm_setcsr(mode); }
#elif defined(__aarch64__)
  static constexpr uint64_t kModeBits = 0x07c89f07;  // FPCR: AHP, FZ, rounding, FZ16, traps, FIZ.
  static constexpr uint64_t kStandard = 0;
  static uint64_t Get() {
    uint64_t mode = 0;
    asm volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
  }
  static void Set(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode)); }
#else
#error "SCCL runs on x86-64 and AArch64."
#endif

  bool Differs() const { return (callers_ & kModeBits) != kStandard; }

  uint64_t callers_;
};

}  // namespace sccl
