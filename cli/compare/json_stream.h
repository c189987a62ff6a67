// Reads a JSON file one value at a time, so that its size does not matter.
#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string>

#include "sccl/os/fd.h"

namespace sccl::compare {

// A file's bytes, as the input of a JSON parser that stops after one value. The caller reads the
// punctuation between such values itself.
class JsonStream {
 public:
  static constexpr uint64_t kMaxValueBytes = uint64_t{16} << 20;

  // Equals the default one at the end of the file, or of the bytes that one value may have.
  struct Iterator {
    using iterator_category = std::input_iterator_tag;
    using value_type = char;
    using difference_type = ptrdiff_t;
    using pointer = const char*;
    using reference = char;

    char operator*() const { return *stream->next_; }
    Iterator& operator++() {
      ++stream->next_;
      return *this;
    }
    Iterator& operator--() {
      --stream->next_;
      return *this;
    }
    bool operator==(const Iterator&) const { return !stream->HasByte(); }

    JsonStream* stream = nullptr;
  };

  explicit JsonStream(Fd file) : file_(std::move(file)) {}
  JsonStream(const JsonStream&) = delete;
  JsonStream& operator=(const JsonStream&) = delete;

  Iterator BeginValue() {
    value_start_ = position();
    return {this};
  }

  // Skips spaces, and then `letter` if that is next.
  bool Take(char letter) {
    if (AtEnd() || *next_ != letter) return false;
    ++next_;
    return true;
  }

  // Skips spaces.
  bool AtEnd() {
    while (HasByte() && (*next_ == ' ' || *next_ == '\n' || *next_ == '\r' || *next_ == '\t')) {
      ++next_;
    }
    return !HasByte();
  }

  uint64_t position() const { return read_ - (end_ - next_); }
  bool value_is_too_long() const { return position() - value_start_ > kMaxValueBytes; }

 private:
  bool HasByte() { return next_ != end_ || Refill(); }

  [[gnu::noinline]] bool Refill() {
    if (value_is_too_long()) return false;
    const ssize_t length = read(file_.get(), block_, sizeof(block_));
    if (length <= 0) return false;
    read_ += length;
    next_ = block_;
    end_ = block_ + length;
    return true;
  }

  Fd file_;
  const char* next_ = nullptr;
  const char* end_ = nullptr;
  uint64_t read_ = 0;
  uint64_t value_start_ = 0;
  char block_[32 << 10];
};

}  // namespace sccl::compare
