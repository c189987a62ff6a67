#include "sccl/transport/shm/model/weak_memory.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace sccl::shm {
namespace {

WeakMemory* running = nullptr;

}  // namespace

void WeakMemory::RunAs(int thread, const Chooser& choose, const std::function<void()>& body) {
  thread_ = thread;
  choose_ = &choose;
  running = this;
  body();
  running = nullptr;
}

size_t WeakMemory::OffsetOf(const volatile void* address) const {
  return reinterpret_cast<uintptr_t>(address) - reinterpret_cast<uintptr_t>(range_.data());
}

WeakMemory* WeakMemory::Covering(const volatile void* address) {
  return running != nullptr && running->OffsetOf(address) < running->range_.size() ? running
                                                                                   : nullptr;
}

void WeakMemory::Access(const volatile void* address, size_t bytes, bool writes) {
  const int other = 1 - thread_;
  const Clocks& known = known_[thread_];
  for (Byte& byte : std::span(bytes_).subspan(OffsetOf(address), bytes)) {
    const bool races =
        byte.written[other] > known[other] || (writes && byte.read[other] > known[other]);
    if (races && race_.empty()) {
      race_ = absl::StrCat("thread ", thread_, writes ? " writes" : " reads", " byte ",
                           &byte - bytes_.data(), ", in no order with the other's access");
    }
    (writes ? byte.written : byte.read)[thread_] = known[thread_];
  }
}

uint32_t WeakMemory::Load(const volatile void* address, int order) {
  Atomic& atomic = atomics_[OffsetOf(address)];
  Clocks& known = known_[thread_];
  // No older than what this thread has read, or than a store that happens before.
  const size_t newest = atomic.values.size() - 1;
  size_t oldest = newest;
  while (oldest > atomic.seen[thread_] &&
         atomic.values[oldest].time > known[atomic.values[oldest].writer]) {
    --oldest;
  }
  atomic.seen[thread_] = newest - (*choose_)(newest - oldest + 1);
  const Value& read = atomic.values[atomic.seen[thread_]];
  if (read.releases && order != __ATOMIC_RELAXED && order != weakened_) {
    known[read.writer] = std::max(known[read.writer], read.time);
  }
  return read.value;
}

void WeakMemory::Store(const volatile void* address, uint32_t value, int order) {
  atomics_[OffsetOf(address)].values.push_back({value, thread_, known_[thread_][thread_]++,
                                                order != __ATOMIC_RELAXED && order != weakened_});
}

namespace {

void Touch(const volatile void* address, size_t bytes, bool writes) {
  if (WeakMemory* const model = WeakMemory::Covering(address))
    model->Access(address, bytes, writes);
}

template <class T>
T LoadAtomic(const volatile T* address, int order) {
  WeakMemory* const model = WeakMemory::Covering(address);
  return model != nullptr ? static_cast<T>(model->Load(address, order)) : T{*address};
}

template <class T>
void StoreAtomic(volatile T* address, T value, int order) {
  if (WeakMemory* const model = WeakMemory::Covering(address)) model->Store(address, value, order);
  *address = value;
}

}  // namespace
}  // namespace sccl::shm

// What the compiler calls. An operation that the model lacks fails to link.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" {

#define SCCL_PLAIN_HOOKS(prefix, bytes)                                                \
  void prefix##read##bytes(void* address) { sccl::shm::Touch(address, bytes, false); } \
  void prefix##write##bytes(void* address) { sccl::shm::Touch(address, bytes, true); }
SCCL_PLAIN_HOOKS(__tsan_, 1)
SCCL_PLAIN_HOOKS(__tsan_, 2)
SCCL_PLAIN_HOOKS(__tsan_, 4)
SCCL_PLAIN_HOOKS(__tsan_, 8)
SCCL_PLAIN_HOOKS(__tsan_, 16)
SCCL_PLAIN_HOOKS(__tsan_unaligned_, 2)
SCCL_PLAIN_HOOKS(__tsan_unaligned_, 4)
SCCL_PLAIN_HOOKS(__tsan_unaligned_, 8)
SCCL_PLAIN_HOOKS(__tsan_unaligned_, 16)

void __tsan_read_range(void* address, size_t bytes) { sccl::shm::Touch(address, bytes, false); }
void __tsan_write_range(void* address, size_t bytes) { sccl::shm::Touch(address, bytes, true); }

uint16_t __tsan_atomic16_load(const volatile uint16_t* address, int order) {
  return sccl::shm::LoadAtomic(address, order);
}
uint32_t __tsan_atomic32_load(const volatile uint32_t* address, int order) {
  return sccl::shm::LoadAtomic(address, order);
}
void __tsan_atomic16_store(volatile uint16_t* address, uint16_t value, int order) {
  sccl::shm::StoreAtomic(address, value, order);
}
void __tsan_atomic32_store(volatile uint32_t* address, uint32_t value, int order) {
  sccl::shm::StoreAtomic(address, value, order);
}

void __tsan_init() {}
void __tsan_func_entry(void* /*caller*/) {}
void __tsan_func_exit() {}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
