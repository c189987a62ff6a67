// Test data that repeats with a prime period, so that large buffers are filled and checked at the
// speed of memcpy while a block that lands at the wrong offset still shows.
#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

namespace sccl::perf {

// Well-mixed bits (SplitMix64's finalizer) for one element of one rank.
inline uint64_t Scramble(uint64_t seed, int rank, size_t position) {
  uint64_t x = (seed << 40) + (static_cast<uint64_t>(rank) << 16) + position + 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

class Pattern {
 public:
  static constexpr size_t kPeriod = 4093;

  // The `count` elements from index `first` on. Element i is the low `element_bytes` bytes of
  // element(i % kPeriod).
  template <typename Element>
  Pattern(size_t first, size_t count, size_t element_bytes, Element element)
      : element_bytes_(element_bytes),
        bytes_(count * element_bytes),
        tile_(std::min(count, kPeriod) * element_bytes) {
    static_assert(std::endian::native == std::endian::little);
    for (size_t i = 0; i * element_bytes < tile_.size(); ++i) {
      const uint64_t bits = element((first + i) % kPeriod);
      std::memcpy(&tile_[i * element_bytes], &bits, element_bytes);
    }
  }

  size_t bytes() const { return bytes_; }

  void Write(std::byte* to) const {
    for (size_t at = 0; at < bytes_; at += tile_.size()) {
      std::memcpy(to + at, tile_.data(), std::min(tile_.size(), bytes_ - at));
    }
  }

  // A pattern that differs from this one in every element.
  Pattern Inverted() const {
    Pattern inverted = *this;
    for (std::byte& byte : inverted.tile_) byte = ~byte;
    return inverted;
  }

  size_t CountWrong(const std::byte* actual) const {
    size_t wrong = 0;
    for (size_t at = 0; at < bytes_; at += tile_.size()) {
      const size_t length = std::min(tile_.size(), bytes_ - at);
      if (std::memcmp(actual + at, tile_.data(), length) == 0) continue;
      for (size_t i = 0; i < length; i += element_bytes_) {
        wrong += std::memcmp(actual + at + i, &tile_[i], element_bytes_) != 0;
      }
    }
    return wrong;
  }

 private:
  size_t element_bytes_;
  size_t bytes_;
  std::vector<std::byte> tile_;
};

}  // namespace sccl::perf
