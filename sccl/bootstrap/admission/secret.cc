#include "sccl/bootstrap/admission/secret.h"

#include <blake2.h>

#include <algorithm>
#include <cstring>

#include "absl/strings/escaping.h"
#include "sccl/os/process.h"

namespace sccl {

Secret Secret::Random() {
  Secret secret;
  std::ranges::generate(secret.words_, RandomWord);
  return secret;
}

std::optional<Secret> Secret::FromHex(std::string_view text) {
  std::string bytes;
  if (!absl::HexStringToBytes(text, &bytes) || bytes.size() != sizeof(words_)) return std::nullopt;
  Secret secret;
  std::memcpy(secret.words_.data(), bytes.data(), bytes.size());
  return secret;
}

Secret Secret::Derive(std::string_view text) const {
  Secret derived;
  blake2b(reinterpret_cast<uint8_t*>(derived.words_.data()), text.data(), words_.data(),
          sizeof(words_), text.size(), sizeof(words_));
  return derived;
}

std::string Secret::Hex() const {
  return absl::BytesToHexString({reinterpret_cast<const char*>(words_.data()), sizeof(words_)});
}

bool Secret::operator==(const Secret& other) const {
  uint64_t difference = 0;
  for (size_t i = 0; i < words_.size(); ++i) difference |= words_[i] ^ other.words_[i];
  return difference == 0;
}

}  // namespace sccl
