#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "sccl/comm/member.h"

// Whatever is accepted survives a round trip.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto member = sccl::Member::Decode({reinterpret_cast<const char*>(data), size});
  if (!member.ok()) return 0;
  const auto again = sccl::Member::Decode(member->Encode());
  if (!again.ok() || again->Encode() != member->Encode()) std::abort();
  return 0;
}
