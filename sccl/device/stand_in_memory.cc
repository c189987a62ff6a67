#include "sccl/device/stand_in_memory.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <new>

#include "absl/strings/str_cat.h"

namespace sccl::device {
namespace {

constexpr size_t kMostBytes = size_t{1} << 30;
constexpr std::align_val_t kAlignment{256};

struct Handle {
  int pid;
  int fd;
  int device;
  int bytes;
};

std::byte* Map(int fd, size_t bytes) {
  void* const data = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
  return data == MAP_FAILED ? nullptr : static_cast<std::byte*>(data);
}

}  // namespace

absl::StatusOr<void*> StandInMemory::Allocate(int device, size_t bytes, Kind kind) {
  Allocation allocation{nullptr, bytes, kind, device};
  if (bytes <= kMostBytes && kind == Kind::kShared) {
    allocation.fd = memfd_create("stand-in", MFD_CLOEXEC);
    if (ftruncate(allocation.fd, static_cast<off_t>(bytes)) == 0) {
      allocation.data = Map(allocation.fd, bytes);
    }
  } else if (bytes <= kMostBytes) {
    allocation.data = static_cast<std::byte*>(::operator new(bytes, kAlignment));
  }
  if (allocation.data == nullptr) {
    return absl::UnknownError("cannot allocate GPU memory: out of memory");
  }
  std::memset(allocation.data, 0xcd, std::min<size_t>(bytes, 1 << 20));
  return Keep(allocation).data;
}

absl::Status StandInMemory::Release(const Allocation& allocation) {
  const std::lock_guard lock(mutex_);
  allocations_.erase(allocation.data);
  if (allocation.fd < 0) {
    ::operator delete(allocation.data, kAlignment);
  } else if (munmap(allocation.data, allocation.bytes) != 0 || close(allocation.fd) != 0) {
    return absl::UnknownError("cannot free GPU memory");
  }
  return absl::OkStatus();
}

std::optional<StandInMemory::Allocation> StandInMemory::Find(const void* address) {
  const auto* const at = static_cast<const std::byte*>(address);
  const std::lock_guard lock(mutex_);
  const auto after = allocations_.upper_bound(at);
  if (after == allocations_.begin()) return std::nullopt;
  const Allocation& before = std::prev(after)->second;
  return at < before.data + before.bytes ? std::optional(before) : std::nullopt;
}

absl::StatusOr<std::string> StandInMemory::Export(const void* memory) {
  const std::optional<Allocation> found = Find(memory);
  if (!found || found->data != memory || found->kind != Kind::kShared) {
    return absl::UnknownError("cannot share GPU memory: invalid argument");
  }
  const Handle handle{getpid(), found->fd, found->device, static_cast<int>(found->bytes)};
  return std::string(reinterpret_cast<const char*>(&handle), sizeof(handle));
}

absl::StatusOr<StandInMemory::Allocation> StandInMemory::Import(const std::string& handle) {
  absl::Status refusal = absl::UnknownError("cannot map another process's GPU memory");
  Handle from{};
  if (handle.size() != sizeof(from)) return refusal;
  std::memcpy(&from, handle.data(), sizeof(from));
  if (from.pid == getpid()) return refusal;
  const int fd =
      open(absl::StrCat("/proc/", from.pid, "/fd/", from.fd).c_str(), O_RDWR | O_CLOEXEC);
  std::byte* const data = Map(fd, from.bytes);
  if (data == nullptr) return refusal;
  return Keep({data, static_cast<size_t>(from.bytes), Kind::kImported, from.device, fd});
}

StandInMemory::Allocation StandInMemory::Keep(const Allocation& allocation) {
  const std::lock_guard lock(mutex_);
  return allocations_[allocation.data] = allocation;
}

}  // namespace sccl::device
