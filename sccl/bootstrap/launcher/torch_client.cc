#include "sccl/bootstrap/launcher/torch_client.h"

#include <cstring>

#include "absl/strings/str_cat.h"
#include "sccl/core/status.h"

namespace sccl {
namespace {

enum class Query : uint8_t { kValidate = 0, kSet = 1, kGet = 3, kAdd = 4, kCheck = 5, kWait = 6 };
constexpr uint32_t kValidationMagic = 0x3C85F7CE;
constexpr uint8_t kReady = 0;
constexpr uint8_t kNotReady = 1;
constexpr uint64_t kOneKey = 1;
constexpr uint64_t kMaxValueBytes = 4096;

// Numbers travel in the host's byte order.
template <class T>
std::string Bytes(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof(value)};
}

std::string Counted(std::string_view text) { return Bytes<uint64_t>(text.size()).append(text); }

template <class T>
absl::StatusOr<T> Ask(const Conversation& store, const std::string& request) {
  SCCL_RETURN_IF_ERROR(store.Send(request));
  SCCL_ASSIGN_OR_RETURN(const std::string bytes, store.Receive(sizeof(T)));
  T value;
  std::memcpy(&value, bytes.data(), sizeof(value));
  return value;
}

}  // namespace

std::string TorchClient::Key(std::string_view key) const {
  return Counted(absl::StrCat(prefix_, key));
}

absl::Status TorchClient::Introduce() const {
  return store_.Send(Bytes(Query::kValidate) + Bytes(kValidationMagic));
}

absl::Status TorchClient::Set(std::string_view key, std::string_view value) const {
  return store_.Send(Bytes(Query::kSet) + Key(key) + Counted(value));
}

absl::StatusOr<int64_t> TorchClient::Add(std::string_view key, int64_t amount) const {
  return Ask<int64_t>(store_, Bytes(Query::kAdd) + Key(key) + Bytes(amount));
}

absl::StatusOr<bool> TorchClient::Has(std::string_view key) const {
  SCCL_ASSIGN_OR_RETURN(const uint8_t reply,
                        Ask<uint8_t>(store_, Bytes(Query::kCheck) + Bytes(kOneKey) + Key(key)));
  if (reply > kNotReady) return store_.Unexpected("neither yes nor no");
  return reply == kReady;
}

absl::StatusOr<std::string> TorchClient::Get(std::string_view key) const {
  SCCL_ASSIGN_OR_RETURN(const uint8_t reply,
                        Ask<uint8_t>(store_, Bytes(Query::kWait) + Bytes(kOneKey) + Key(key)));
  if (reply != kReady) return store_.Unexpected("a cancelled wait");
  SCCL_ASSIGN_OR_RETURN(const uint64_t bytes, Ask<uint64_t>(store_, Bytes(Query::kGet) + Key(key)));
  if (bytes > kMaxValueBytes)
    return store_.Unexpected(absl::StrCat("a value of ", bytes, " bytes"));
  return store_.Receive(bytes);
}

}  // namespace sccl
