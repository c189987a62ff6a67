// The GPU engine. These tests read and write device memory directly, so they run on the stand-in,
// where the kernel's body runs on CPU threads.

#include <deque>
#include <vector>

#include "sccl/device/runtime.h"
#include "tests/support/job.h"
#include "tests/support/scenario.h"

namespace sccl::test {
namespace {

using ::testing::HasSubstr;

constexpr Placement kOnGpu{.library_memory = true, .device = 0};

device::Runtime& Runtime() { return **device::GetRuntime(); }

Job GpuJob(int ranks, std::vector<std::string> settings = {}) {
  return {.ranks = ranks, .as = RanksAs::kThreads, .settings = std::move(settings), .device = 0};
}

class Stream {
 public:
  Stream() = default;
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() { Runtime().DestroyStream(stream_).IgnoreError(); }

  scclStream_t get() const { return stream_; }

  scclResult_t Finish(scclComm_t comm) const {
    EXPECT_TRUE(Runtime().Synchronize(0, stream_).ok());
    scclResult_t error = scclSuccess;
    EXPECT_SCCL(scclCommGetAsyncError(comm, &error));
    return error;
  }

 private:
  device::Stream stream_ = *Runtime().CreateStream(0);
};

TEST(Gpu, GivesTheHostsBits) {
  for (const int ranks : {1, 2, 3, 8}) {
    GpuJob(ranks, {"SCCL_BUFFSIZE=1"}).Run([](Rank& self) {
      const Stream streams[2];
      uint64_t turn = 0;
      for (const scclDataType_t type :
           {scclFloat32, scclFloat64, scclFloat16, scclBfloat16, scclInt32, scclInt64}) {
        std::deque<Trial> trials;
        for (const scclRedOp_t op : {scclSum, scclProd, scclMin, scclMax}) {
          const size_t kBytes[] = {0, 24, 5000, 40008, 150000};
          ++turn;
          Placement placement = kOnGpu;
          placement.in_place = (turn + self.rank) % 3 == 0;
          placement.output_shift = turn % 4 == 1 ? BytesOf(type) : 0;
          const Trial& trial =
              trials.emplace_back(Scenario{.ranks = self.size,
                                           .type = type,
                                           .output_type = type,
                                           .op = op,
                                           .count = kBytes[turn % 5] / BytesOf(type),
                                           .algorithm = turn % 7 % 2 == 0 ? "one-shot" : "two-shot",
                                           .seed = turn},
                                  placement, self.rank, self.comm);
          ASSERT_SCCL(trial.Launch(streams[turn / 2 % 2].get()));
        }
        for (const Stream& stream : streams) ASSERT_SCCL(stream.Finish(self.comm));
        for (const Trial& trial : trials) trial.Check();
      }
      scclCommInfo_t info{};
      ASSERT_SCCL(scclCommGetInfo(self.comm, &info));
      EXPECT_TRUE(info.submitted == 24 && info.head == 24 && info.tail == 24 &&
                  info.deviceKind != scclDeviceHost);
    });
  }
}

TEST(Gpu, OneThreadDrivesRanksOnSeveralDevices) {
  scclComm_t comms[2];
  ASSERT_SCCL(scclCommInitAll(comms, 2, nullptr));
  std::deque<Trial> trials;
  for (int rank = 0; rank < 2; ++rank) {
    trials.emplace_back(Scenario{.ranks = 2, .count = 9999},
                        Placement{.library_memory = true, .device = rank}, rank, comms[rank]);
    ASSERT_SCCL(trials.back().Launch(nullptr));
  }
  for (scclComm_t comm : comms) EXPECT_SCCL(scclCommDestroy(comm));
  for (const Trial& trial : trials) trial.Check();
}

TEST(Gpu, AMismatchEndsEveryKernelAndNamesTheRank) {
  GpuJob(3).Run([](Rank& self) {
    const Stream stream;
    const Trial trial({.ranks = 3, .count = self.rank == 1 ? size_t{50000} : 8}, kOnGpu, self.rank,
                      self.comm);
    self.Meet();
    const scclResult_t launched = trial.Launch(stream.get());
    EXPECT_SCCL_ERROR(launched != scclSuccess ? launched : stream.Finish(self.comm),
                      scclInvalidUsage, self.comm,
                      HasSubstr("the count of call 1: rank 1 called AllReduce(count=50000,"));
  });
}

TEST(Gpu, ASkippedCallTimesOut) {
  GpuJob(2, {"SCCL_EXEC_TIMEOUT=0.5"}).Run([](Rank& self) {
    const Stream stream;
    const Trial trial({.ranks = 2, .count = 8}, kOnGpu, self.rank, self.comm);
    if (self.rank == 0) {
      EXPECT_SCCL(trial.Launch(stream.get()));
      EXPECT_SCCL_ERROR(stream.Finish(self.comm), scclTimeout, self.comm,
                        HasSubstr("rank 1 never made this call"));
    }
    self.Meet();
    EXPECT_EQ(trial.Launch(stream.get()), scclTimeout);
  });
}

TEST(Gpu, AbortReleasesAWaitingKernel) {
  GpuJob(2).Run([](Rank& self) {
    const Stream stream;
    const Trial trial({.ranks = 2, .count = 8}, kOnGpu, self.rank, self.comm);
    if (self.rank == 0) {
      EXPECT_SCCL(trial.Launch(stream.get()));
    }
    self.Meet();
    if (self.rank == 1) {
      EXPECT_SCCL(scclCommAbort(std::exchange(self.comm, nullptr)));
    } else {
      EXPECT_SCCL_ERROR(stream.Finish(self.comm), scclRemoteError, self.comm,
                        HasSubstr("rank 1 aborted"));
    }
  });
}

TEST(Gpu, RefusesWhatItCannotRun) {
  GpuJob(1).Run([](Rank& self) {
    float on_host = 0;
    EXPECT_SCCL_ERROR(scclAllReduce(&on_host, &on_host, 1, scclFloat, scclSum, self.comm, nullptr),
                      scclInvalidArgument, self.comm,
                      HasSubstr("expected memory that GPU 0 can access"));
    EXPECT_SCCL_ERROR(scclBarrier(self.comm, nullptr), scclInvalidArgument, self.comm,
                      HasSubstr("on GPUs, expected AllReduce"));
    scclComm_t comm = nullptr;
    EXPECT_SCCL_ERROR(self.Join(&comm, {}, 2), scclInvalidArgument, nullptr,
                      HasSubstr("device is 2"));
  });
  Job{.join = false}.Run([](Rank& self) {
    EXPECT_SCCL_ERROR(self.Join(&self.comm, {}, 0), scclInvalidUsage, nullptr,
                      HasSubstr("must be in one process"));
  });
}

}  // namespace
}  // namespace sccl::test
