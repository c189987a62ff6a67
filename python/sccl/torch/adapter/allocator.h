// Host tensors that peers read in place.
#pragma once

#include <ATen/ATen.h>
#include <ATen/EmptyTensor.h>
#include <sccl.h>

#include "communicator.h"

namespace sccl_torch {

class SharedAllocator final : public c10::Allocator {
 public:
  c10::DataPtr allocate(size_t bytes) override {
    void* memory = nullptr;
    TORCH_CHECK_WITH(OutOfMemoryError, scclMemAlloc(&memory, bytes, SCCL_HOST) == scclSuccess,
                     "SCCL: ", scclGetLastError(nullptr));
    return {memory, memory, raw_deleter(), at::kCPU};
  }
  c10::DeleterFnPtr raw_deleter() const override {
    return [](void* memory) { scclMemFree(memory); };
  }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }
};

inline at::Tensor EmptyShared(at::IntArrayRef sizes, at::ScalarType type) {
  static auto* const allocator = new SharedAllocator;  // Tensors may outlive static objects.
  return at::detail::empty_generic(sizes, allocator, c10::DispatchKeySet(c10::DispatchKey::CPU),
                                   type, std::nullopt);
}

}  // namespace sccl_torch
