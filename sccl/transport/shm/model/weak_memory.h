// C++'s memory model for two threads, played on one. Code that is compiled with -fsanitize=thread,
// and linked with this in place of TSan's runtime, has its accesses to one range followed here: an
// atomic load may return any value that the model allows, and a data race is noted.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

namespace sccl::shm {

// Copyable, so that a search can go back.
class WeakMemory {
 public:
  // Picks one of this many values, of which 0 is the newest.
  using Chooser = std::function<size_t(size_t)>;

  // `range` starts zeroed.
  explicit WeakMemory(std::span<const std::byte> range) : range_(range), bytes_(range.size()) {}

  // Runs `body` as one of the two threads.
  void RunAs(int thread, const Chooser& choose, const std::function<void()>& body);

  // Treats all accesses of this order, an __ATOMIC_ constant, as relaxed.
  void Weaken(int order) { weakened_ = order; }

  // The first data race, or empty.
  const std::string& race() const { return race_; }

  // For the compiler's hooks. The model that covers `address` now, if any.
  static WeakMemory* Covering(const volatile void* address);
  void Access(const volatile void* address, size_t bytes, bool writes);
  uint32_t Load(const volatile void* address, int order);
  void Store(const volatile void* address, uint32_t value, int order);

 private:
  // Each thread's clock counts its atomic stores, from 1.
  using Clocks = std::array<uint16_t, 2>;

  struct Byte {
    Clocks written = {};
    Clocks read = {};
  };
  struct Value {
    uint32_t value = 0;
    int writer = 0;
    uint16_t time = 0;
    bool releases = false;
  };
  struct Atomic {
    std::vector<Value> values = {{}};  // In the order of their stores.
    std::array<size_t, 2> seen = {};
  };

  size_t OffsetOf(const volatile void* address) const;

  std::span<const std::byte> range_;
  std::vector<Byte> bytes_;
  std::map<size_t, Atomic> atomics_;
  // What each thread knows of its own clock and the other's.
  std::array<Clocks, 2> known_ = {Clocks{1, 0}, Clocks{0, 1}};
  int thread_ = 0;
  const Chooser* choose_ = nullptr;
  int weakened_ = __ATOMIC_RELAXED;
  std::string race_;
};

}  // namespace sccl::shm
