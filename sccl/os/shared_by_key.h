#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "absl/status/statusor.h"
#include "sccl/core/status.h"
#include "sccl/os/process.h"

namespace sccl {

// Gives all users in this process one T per key, for as long as any of them holds it.
template <class T>
class SharedByKey {
 public:
  // `make` returns a T or an absl::StatusOr<T>, and is called only if the key is not in use.
  template <class Make>
  static absl::StatusOr<std::shared_ptr<T>> Get(uint64_t key, Make make) {
    auto& all = PerProcess<SharedByKey>();
    const std::lock_guard lock(all.mutex_);
    if (const auto found = all.items_.find(key); found != all.items_.end()) {
      if (std::shared_ptr<T> item = found->second.lock()) return item;
    }
    SCCL_ASSIGN_OR_RETURN(T made, absl::StatusOr<T>(make()));
    std::shared_ptr<T> item(new T(std::move(made)), [&all, key](T* last) {
      delete last;
      const std::lock_guard lock(all.mutex_);
      const auto found = all.items_.find(key);
      if (found != all.items_.end() && found->second.expired()) all.items_.erase(found);
    });
    all.items_[key] = item;
    return item;
  }

 private:
  std::mutex mutex_;
  std::unordered_map<uint64_t, std::weak_ptr<T>> items_;
};

}  // namespace sccl
