// Buffers of more than 2^31 elements.

#include <unistd.h>

#include <cstring>
#include <memory>
#include <vector>

#include "tests/support/job.h"

namespace sccl::test {
namespace {

constexpr size_t kCount = (size_t{1} << 31) + 17;
constexpr size_t kPeriod = 1000003;  // Prime, so that no power of two maps it onto itself.

std::vector<uint8_t> Pattern(int times) {
  std::vector<uint8_t> pattern(kPeriod);
  for (size_t i = 0; i < kPeriod; ++i) pattern[i] = times * (i * i >> 3);
  return pattern;
}

bool Holds(const uint8_t* data, const std::vector<uint8_t>& pattern) {
  for (size_t at = 0; at < kCount; at += kPeriod) {
    if (std::memcmp(data + at, pattern.data(), std::min(kPeriod, kCount - at)) != 0) return false;
  }
  return true;
}

TEST(Huge, EveryByteIsRight) {
  if (static_cast<size_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE)) < 4 * kCount) {
    GTEST_SKIP() << "needs a machine with 8 GiB of memory";
  }
  Job{.join = false}.Run([](Rank& self) {
    const auto data = std::make_unique_for_overwrite<uint8_t[]>(kCount);
    for (const char* protocol :
         {"SCCL_PROTO=staged", "SCCL_PROTO=single-copy", "SCCL_TRANSPORTS=tcp"}) {
      const std::vector<uint8_t> pattern = Pattern(1 - self.rank);
      for (size_t at = 0; at < kCount; at += kPeriod) {
        std::memcpy(&data[at], pattern.data(), std::min(kPeriod, kCount - at));
      }
      scclComm_t comm = nullptr;
      ASSERT_SCCL(self.Join(&comm, {protocol}));
      ASSERT_SCCL(scclBcast(data.get(), kCount, scclUint8, 0, comm, nullptr));
      EXPECT_TRUE(Holds(data.get(), Pattern(1)));
      ASSERT_SCCL(scclAllReduce(data.get(), data.get(), kCount, scclUint8, scclSum, comm, nullptr));
      EXPECT_TRUE(Holds(data.get(), Pattern(2)));
      EXPECT_SCCL(scclCommDestroy(comm));
    }
  });
}

}  // namespace
}  // namespace sccl::test
