// Results that other libraries have got wrong, with the right answers written out.

#include <bit>
#include <cfenv>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <vector>

#include "tests/support/job.h"
#include "tests/support/reference.h"

namespace sccl::test {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

template <class T>
std::vector<T> AllReduce(const Rank& self, std::vector<T> values, scclDataType_t type,
                         scclRedOp_t op) {
  EXPECT_SCCL(
      scclAllReduce(values.data(), values.data(), values.size(), type, op, self.comm, nullptr));
  return values;
}

TEST(Arithmetic, NarrowFloatsAreRoundedOnce) {
  Job{.ranks = 8}.Run([](Rank& self) {
    for (int holder = 0; holder < self.size; ++holder) {
      const std::vector<uint16_t> values(4096, Encode(scclBfloat16, self.rank == holder ? 256 : 1));
      EXPECT_THAT(AllReduce(self, values, scclBfloat16, scclSum), Each(Encode(scclBfloat16, 264)));
    }
  });
}

TEST(Arithmetic, BitsDoNotDependOnSizeOffsetOrTiming) {
  Job{.ranks = 4}.Run([](Rank& self) {
    std::mt19937_64 shared(5);
    std::mt19937_64 own(self.rank);
    for (const scclDataType_t type : {scclBfloat16, scclFloat32}) {
      std::vector<Bytes> inputs(self.size);
      for (Bytes& input : inputs) input = RandomElements(type, 1000, shared);
      const Bytes expected = Reduce(inputs, type, type, scclSum);
      const size_t size = BytesOf(type);
      for (const size_t bytes : {expected.size(), size_t{64} << 10, size_t{16} << 20}) {
        for (int trial = 0; trial < 3; ++trial) {
          const size_t at = shared() % (bytes / size - 999) * size;
          Bytes buffer(bytes);
          std::memcpy(&buffer[at], inputs[self.rank].data(), expected.size());
          usleep(own() % 3000);
          ASSERT_SCCL(scclAllReduce(buffer.data(), buffer.data(), bytes / size, type, scclSum,
                                    self.comm, nullptr));
          EXPECT_EQ(std::memcmp(&buffer[at], expected.data(), expected.size()), 0)
              << bytes << " at " << at;
        }
      }
    }
  });
}

template <class Bits>
void CheckSpecials(const Rank& self, scclDataType_t type, Bits odd_nan, Bits canonical_nan) {
  constexpr size_t kCount = 67;
  constexpr auto kNegativeZero = static_cast<Bits>(Bits{1} << (8 * sizeof(Bits) - 1));
  for (int holder = 0; holder < self.size; ++holder) {
    for (size_t at = 0; at < kCount; ++at) {
      const auto run = [&](Bits usual, Bits special, scclRedOp_t op, Bits result) {
        std::vector<Bits> values(kCount, usual);
        std::vector<Bits> expected = values;
        if (self.rank == holder) values[at] = special;
        expected[at] = result;
        ASSERT_EQ(AllReduce(self, values, type, op), expected);
      };
      run(0, odd_nan, scclMin, canonical_nan);
      run(0, odd_nan, scclMax, canonical_nan);
      run(0, kNegativeZero, scclMin, kNegativeZero);
      run(0, kNegativeZero, scclMax, 0);
      run(kNegativeZero, 0, scclMax, 0);
    }
  }
}

TEST(Arithmetic, NanWinsAndNegativeZeroIsLower) {
  Job{.ranks = 4}.Run([](Rank& self) {
    CheckSpecials<uint32_t>(self, scclFloat32, 0xff800123, 0x7fc00000);
    CheckSpecials<uint16_t>(self, scclBfloat16, 0xff81, 0x7fc0);
  });
}

TEST(Arithmetic, BooleansAreOnlyEverZeroOrOne) {
  Job{.ranks = 3}.Run([](Rank& self) {
    // Element i holds bit `rank` of i, and the ninth is true but not 1.
    const auto pattern = [](int rank) {
      std::vector<uint8_t> values(9, 200);
      for (int i = 0; i < 8; ++i) values[i] = i >> rank & 1;
      return values;
    };
    std::vector<uint8_t> own = pattern(self.rank);
    for (const scclRedOp_t op : {scclSum, scclMax, scclOr}) {
      EXPECT_THAT(AllReduce(self, own, scclBool, op), ElementsAre(0, 1, 1, 1, 1, 1, 1, 1, 1));
    }
    for (const scclRedOp_t op : {scclProd, scclMin, scclAnd}) {
      EXPECT_THAT(AllReduce(self, own, scclBool, op), ElementsAre(0, 0, 0, 0, 0, 0, 0, 1, 1));
    }
    EXPECT_SCCL_ERROR(
        scclAllReduce(own.data(), own.data(), 9, scclBool, scclAvg, self.comm, nullptr),
        scclInvalidArgument, self.comm, HasSubstr("op is avg, which bool lacks"));
    std::vector<uint8_t> all(27);
    ASSERT_SCCL(scclGather(own.data(), all.data(), 9, scclBool, 0, self.comm, nullptr));
    ASSERT_SCCL(scclBcast(all.data(), 27, scclBool, 0, self.comm, nullptr));
    for (int rank = 0; rank < 3; ++rank) {
      EXPECT_EQ(std::vector(&all[9 * rank], &all[9 * rank] + 9), pattern(rank));
    }
  });
}

TEST(Arithmetic, IntegerAveragesAreExactThenTruncated) {
  Job{.ranks = 3}.Run([](Rank& self) {
    constexpr int64_t kLargest = std::numeric_limits<int64_t>::max();
    EXPECT_THAT(AllReduce<int32_t>(self, {1 << self.rank, -(1 << self.rank)}, scclInt32, scclAvg),
                ElementsAre(2, -2));
    EXPECT_THAT(AllReduce<int8_t>(self, {100}, scclInt8, scclAvg), ElementsAre(100));
    EXPECT_THAT(AllReduce<int64_t>(self, {kLargest}, scclInt64, scclAvg), ElementsAre(kLargest));
  });
}

TEST(Arithmetic, IgnoresAndKeepsTheCallersFloatMode) {
  for (const int ranks : {2, 3}) {
    Job{.ranks = ranks}.Run([](Rank& self) {
      std::fesetround(FE_UPWARD);
#ifdef __x86_64__
      __builtin_ia32_ldmxcsr(__builtin_ia32_stmxcsr() | 0x8040);  // Flushes subnormals to zero.
#endif
      const auto one = std::bit_cast<uint32_t>(1.0F);
      for (const size_t count : {1, 100, 100000}) {
        EXPECT_THAT(AllReduce(self, std::vector<uint32_t>(count, 1), scclFloat32, scclSum),
                    Each(self.size));
        const uint32_t value = self.rank == 0 ? one : std::bit_cast<uint32_t>(1e-20F);
        EXPECT_THAT(AllReduce(self, std::vector(count, value), scclFloat32, scclSum), Each(one));
      }
      volatile float tiny = 1e-20F;
      EXPECT_GT(1 + tiny, 1);
    });
  }
}

TEST(Arithmetic, AFactorInMemoryIsReadWhenTheCallRuns) {
  Job{}.Run([](Rank& self) {
    float factor = 0;
    scclRedOp_t op = scclSum;
    ASSERT_SCCL(scclRedOpCreatePreMulSum(&op, &factor, scclFloat32, scclScalarDevice, self.comm));
    factor = self.rank == 0 ? 0.5F : 4;
    EXPECT_THAT(AllReduce<float>(self, {2, 6}, scclFloat32, op), ElementsAre(9, 27));
  });
}

}  // namespace
}  // namespace sccl::test
