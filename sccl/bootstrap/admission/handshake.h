// How every TCP connection begins: three records of fixed size, in which each side proves that it
// knows the job's secret. The caller goes first, so a stranger who calls learns nothing.
#pragma once

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "sccl/bootstrap/admission/secret.h"
#include "sccl/os/private_fd.h"
#include "sccl/os/process.h"

namespace sccl {

// One of the things behind a process's listeners, and the secret that opens it.
struct Key {
  Key() = default;
  // `name` need not be secret.
  Key(std::string_view name, const Secret& secret)
      : door(Secret().Derive(name).FirstWord()), secret(secret) {}

  uint64_t door = 0;
  Secret secret;
};

// A short text that rides with the handshake, in either direction.
class Note {
 public:
  static constexpr size_t kMostBytes = 256;

  Note() = default;
  explicit Note(std::string_view text) { text.copy(bytes_.data(), bytes_.size()); }
  std::string_view text() const { return {bytes_.data(), strnlen(bytes_.data(), bytes_.size())}; }

 private:
  std::array<char, kMostBytes> bytes_{};
};

enum class Verdict : uint64_t {
  kWelcome,
  kNotNow,
  // These two come with no proof.
  kNoSuchDoor,
  kWrongSecret,
};

namespace handshake {

using Nonce = std::array<uint64_t, 2>;

struct Challenge {
  static constexpr uint64_t kMagic = 0x3170'6374'4c43'4353;  // "SCCLtcp1"

  uint64_t magic = kMagic;
  Nonce nonce{};
};

struct Knock {
  uint64_t door = 0;
  Nonce nonce{};
  Note note;
  Secret proof;
};

struct Answer {
  Verdict verdict = Verdict::kNoSuchDoor;
  Note note;
  Secret proof;
};

inline Nonce FreshNonce() { return {RandomWord(), RandomWord()}; }

// Binds all else in `record` to the other side's `nonce`. The two records differ in size, so the
// proof of one is never that of the other.
template <class Record>
Secret Prove(const Secret& secret, const Nonce& nonce, const Record& record) {
  std::string text(reinterpret_cast<const char*>(nonce.data()), sizeof(nonce));
  text.append(reinterpret_cast<const char*>(&record), offsetof(Record, proof));
  return secret.Derive(text);
}

// A new connection always has room for a whole record. False if it is broken.
template <class Record>
bool Send(const Socket& socket, const Record& record) {
  return send(socket.get(), &record, sizeof(record), MSG_NOSIGNAL) == sizeof(record);
}

// A record that arrives in pieces.
template <class Record>
class Incoming {
 public:
  // 0 once the record is whole, EAGAIN before, and otherwise why it never will be.
  int Receive(const Socket& socket) {
    while (have_ < sizeof(Record)) {
      const ssize_t got =
          recv(socket.get(), reinterpret_cast<char*>(&record_) + have_, sizeof(Record) - have_, 0);
      if (got <= 0) return got == 0 ? ECONNRESET : errno;
      have_ += got;
    }
    return 0;
  }

  const Record& record() const { return record_; }

 private:
  Record record_;
  size_t have_ = 0;
};

}  // namespace handshake
}  // namespace sccl
