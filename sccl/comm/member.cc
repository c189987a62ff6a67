#include "sccl/comm/member.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"

namespace sccl {
namespace gpu {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Card, bus_id, handle, resident_blocks, queues)
}  // namespace gpu
namespace probe {
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Badge, digest, world_rank, namesakes)
}  // namespace probe

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RemoteProcess, pid, token_address, token)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Member, key, process, device, cpus, crowded, settings, host_id,
                                   pod_id, host_name, machine, secret, card, badge)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Bearings, first_local, address)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Contact, addresses, interface, bytes_per_second, fabric,
                                   has_fabric, fabric_bytes_per_second)

template <class T>
std::string Encode(const T& value) {
  // Names come from the system, and need not be UTF-8.
  return nlohmann::json(value).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

template <class T>
absl::StatusOr<T> Decode(std::string_view text) {
  try {
    return nlohmann::json::parse(text).get<T>();
  } catch (const nlohmann::json::exception& error) {
    return absl::InternalError(absl::StrCat("a rank's introduction is malformed: ", error.what()));
  }
}

template std::string Encode(const Member&);
template std::string Encode(const Bearings&);
template std::string Encode(const Contact&);
template absl::StatusOr<Member> Decode(std::string_view);
template absl::StatusOr<Bearings> Decode(std::string_view);
template absl::StatusOr<Contact> Decode(std::string_view);

}  // namespace sccl
