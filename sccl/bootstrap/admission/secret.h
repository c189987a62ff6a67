#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace sccl {

// What only a job's own ranks know, or a value that only they can compute.
class Secret {
 public:
  static Secret Random();
  // Takes what Hex gave.
  static std::optional<Secret> FromHex(std::string_view text);

  // A keyed BLAKE2b of `text`, which tells nothing about this secret. That of the default secret,
  // which is all zeros, is a plain digest.
  Secret Derive(std::string_view text) const;

  std::string Hex() const;
  uint64_t FirstWord() const { return words_[0]; }

  // Takes as long wherever the two differ.
  bool operator==(const Secret& other) const;

 private:
  std::array<uint64_t, 4> words_{};
};

}  // namespace sccl
