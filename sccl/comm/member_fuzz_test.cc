#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "sccl/comm/member.h"

namespace {

// Whatever is accepted can be sent on.
template <class T>
void Check(std::string_view text) {
  const absl::StatusOr<T> value = sccl::Decode<T>(text);
  if (value.ok() && !sccl::Decode<T>(sccl::Encode(*value)).ok()) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view text(reinterpret_cast<const char*>(data), size);
  Check<sccl::Member>(text);
  Check<sccl::Bearings>(text);
  Check<sccl::Contact>(text);
  return 0;
}
