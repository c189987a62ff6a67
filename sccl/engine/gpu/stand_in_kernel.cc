// The interpreter on the stand-in's CPU threads.

#include <atomic>
#include <cstdint>
#include <thread>

#include "sccl/device/stand_in.h"
#include "sccl/engine/gpu/interpreter.h"
#include "sccl/engine/gpu/program.h"

namespace sccl::gpu {
namespace {

struct CpuThread : device::StandInThread {
  static uint64_t Acquire(const uint64_t* word) {
    return std::atomic_ref(*const_cast<uint64_t*>(word)).load(std::memory_order_acquire);
  }
  static void Release(uint64_t* word, uint64_t value) {
    std::atomic_ref(*word).store(value, std::memory_order_release);
  }
  static void Store(uint64_t* word, uint64_t value) {
    std::atomic_ref(*word).store(value, std::memory_order_relaxed);
  }
  static uint64_t Add(uint64_t* word, uint64_t value) {
    return std::atomic_ref(*word).fetch_add(value, std::memory_order_acq_rel);
  }
  static void Relax() { std::this_thread::yield(); }
};

constexpr device::StandInKernel kRunProgram = [](const device::StandInThread& place,
                                                 const void* parameter) {
  static_assert(sizeof(Operands) <= sizeof(device::StandInThread::Block::shared));
  const CpuThread thread{place};
  Interpreter<CpuThread>(thread, *static_cast<const Program*>(parameter),
                         *static_cast<Operands*>(place.shared_memory()))
      .Run();
};

[[gnu::constructor]] void Install() { installed_kernel = &kRunProgram; }

}  // namespace
}  // namespace sccl::gpu
