#include "sccl/comm/member.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"

namespace sccl {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RemoteProcess, pid, token_address, token)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SettingValue, name, value, must_agree)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Member, key, process, device, cpus, crowded, settings)

std::string Member::Encode() const { return nlohmann::json(*this).dump(); }

absl::StatusOr<Member> Member::Decode(std::string_view text) {
  try {
    return nlohmann::json::parse(text).get<Member>();
  } catch (const nlohmann::json::exception& error) {
    return absl::InternalError(absl::StrCat("a rank's introduction is malformed: ", error.what()));
  }
}

}  // namespace sccl
