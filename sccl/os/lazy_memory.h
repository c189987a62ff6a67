#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <memory>
#include <new>

namespace sccl {

struct Unmapper {
  void operator()(std::byte* data) const { munmap(data, bytes); }
  size_t bytes = 0;
};

using LazyMemory = std::unique_ptr<std::byte[], Unmapper>;

// Zeroed, page-aligned memory of this process, whose pages cost nothing until they are written.
// Fails as `new` does.
inline LazyMemory AllocateLazily(size_t bytes) {
  if (bytes == 0) return {nullptr, Unmapper{0}};
  void* const data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (data == MAP_FAILED) throw std::bad_alloc();
  return {static_cast<std::byte*>(data), Unmapper{bytes}};
}

}  // namespace sccl
