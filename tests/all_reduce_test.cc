// All-reduce, swept: every rank count, SIMD target, protocol, main type and operator.

#include <algorithm>

#include "absl/flags/flag.h"
#include "tests/support/job.h"
#include "tests/support/scenario.h"
#include "tests/support/simd_targets.h"

namespace sccl::test {
namespace {

void Sweep(const Rank& self) {
  // Inline, staged, lent, several chunks, and past the 1 MiB of staging that these jobs have.
  const size_t kBytes[] = {0, 8, 40, 1000, 8200, 70008, (1 << 20) + 4104};
  uint64_t turn = absl::GetFlag(FLAGS_seed);
  for (const scclDataType_t type :
       {scclFloat32, scclFloat64, scclFloat16, scclBfloat16, scclInt32, scclInt64}) {
    for (const scclRedOp_t op : {scclSum, scclProd, scclMin, scclMax}) {
      for (const size_t bytes : kBytes) {
        const char* const algorithms[] = {nullptr, "one-shot", "two-shot"};
        ++turn;
        const Scenario scenario{.ranks = self.size,
                                .type = type,
                                .output_type = type,
                                .op = op,
                                .count = bytes / BytesOf(type),
                                .algorithm = algorithms[turn % 3],
                                .seed = turn};
        const Trial trial(scenario, {.in_place = turn % 2 == 0}, self.rank, self.comm);
        ASSERT_SCCL(trial.Launch(nullptr));
        trial.Check();
      }
    }
  }
}

TEST(AllReduce, MatchesTheReferenceInProcesses) {
  int turn = 0;
  ForEachSimdTarget([&turn] {
    const char* const protocols[] = {"SCCL_PROTO=auto", "SCCL_PROTO=single-copy",
                                     "SCCL_PROTO=staged"};
    for (int ranks = 1; ranks <= absl::GetFlag(FLAGS_max_ranks); ++ranks) {
      Job{.ranks = ranks, .settings = {"SCCL_BUFFSIZE=1", protocols[(ranks + turn) % 3]}}.Run(
          Sweep);
    }
    ++turn;
  });
}

TEST(AllReduce, MatchesTheReferenceInThreads) {
  for (const int ranks : {2, 3, 5}) {
    Job{.ranks = ranks, .as = RanksAs::kThreads, .settings = {"SCCL_BUFFSIZE=1"}}.Run(Sweep);
  }
}

}  // namespace
}  // namespace sccl::test
