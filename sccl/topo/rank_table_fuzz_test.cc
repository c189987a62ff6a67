#include <algorithm>
#include <cstdint>
#include <string_view>

#include "absl/log/check.h"
#include "absl/strings/ascii.h"
#include "sccl/topo/rank_table.h"

// Input is refused with one short, printable line, or gives a table that keeps its promises.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto table = sccl::RankTable::Parse({reinterpret_cast<const char*>(data), size});
  if (!table.ok()) {
    const std::string_view message = table.status().message();
    CHECK(table.status().code() == absl::StatusCode::kInvalidArgument);
    CHECK(message.size() < 8192 && std::ranges::all_of(message, absl::ascii_isprint)) << message;
    return 0;
  }
  const sccl::RankTable::Rank& first = table->ranks.at(0);
  for (const sccl::RankTable::Rank& rank : table->ranks) {
    CHECK(!rank.host.empty() && rank.device >= 0);
    CHECK(rank.pod.empty() == first.pod.empty());
    CHECK(rank.host == first.host ? rank.pod == first.pod
                                  : first.host_address && first.host_address->port() != 0);
  }
  return 0;
}
