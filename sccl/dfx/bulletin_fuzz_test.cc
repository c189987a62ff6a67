#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "absl/log/check.h"
#include "sccl/dfx/bulletin.h"
#include "sccl/dfx/diagnosis.h"

// The input is pairs of a place and a byte, which damage a sound bulletin. Whatever is accepted can
// be diagnosed, and survives a round trip.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using sccl::Bulletin;
  Bulletin sound{.rank = 1};
  sound.state.head = sound.state.submitted = 2;
  sound.state.recent.resize(1);
  sound.state.waiting = true;
  sound.state.refusal = "none";
  std::string bytes = sound.Encode();
  for (size_t at = 0; at + 1 < std::min<size_t>(size, 12); at += 2) {
    bytes[data[at] % bytes.size()] = static_cast<char>(data[at + 1]);
  }
  if (size % 7 == 6) bytes.resize(data[0]);
  const std::optional<Bulletin> bulletin = Bulletin::Decode(bytes, /*ranks=*/2);
  CHECK(bulletin || size > 1);
  if (!bulletin) return 0;
  const sccl::RankState states[] = {sound.state, bulletin->state};
  CHECK(!sccl::DiagnoseStall(states, 0).text.empty());
  sccl::FindMismatch(states);
  const std::string encoded = bulletin->Encode();
  CHECK_EQ(Bulletin::Decode(encoded, 2).value_or(Bulletin()).Encode(), encoded);
  return 0;
}
