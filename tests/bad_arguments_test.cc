// An invalid argument is named, touches nothing and does not count as a call.

#include <cstdint>
#include <string>
#include <vector>

#include "tests/support/job.h"

namespace sccl::test {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::HasSubstr;

#define EXPECT_REFUSED(call, text)                      \
  EXPECT_SCCL_ERROR(call, scclInvalidArgument, nullptr, \
                    AllOf(HasSubstr(text), HasSubstr("expected")))

class BadArguments : public ::testing::Test {
 protected:
  void SetUp() override {
    const int devices[] = {SCCL_HOST, SCCL_HOST};
    ASSERT_SCCL(scclCommInitAll(comms_, 2, devices));
    call_.sendbuff = in_;
    call_.recvbuff = out_;
    call_.count = 4;
  }

  void TearDown() override {
    EXPECT_THAT(memory_, Each(7));
    scclCommInfo_t info{};
    ASSERT_SCCL(scclCommGetInfo(comm_, &info));
    EXPECT_EQ(info.submitted, 0);
    scclGroupStart();
    for (scclComm_t comm : comms_) scclBarrier(comm, nullptr);
    EXPECT_SCCL(scclGroupEnd());
    for (scclComm_t comm : comms_) EXPECT_SCCL(scclCommDestroy(comm));
  }

  template <class Change>
  scclResult_t Launch(scclOperation_t operation, Change change) {
    scclCall_t call = call_;
    call.operation = operation;
    change(call);
    return scclLaunch(&call, comm_, nullptr);
  }

  scclComm_t comms_[2] = {};
  scclComm_t& comm_ = comms_[0];
  std::vector<float> memory_ = std::vector<float>(64, 7);
  float* in_ = memory_.data();
  float* out_ = in_ + 32;
  scclCall_t call_ = SCCL_CALL_INITIALIZER;
};

TEST_F(BadArguments, Buffers) {
  EXPECT_REFUSED(scclAllReduce(nullptr, out_, 4, scclFloat, scclSum, comm_, nullptr),
                 "sendbuff is null");
  EXPECT_REFUSED(scclReduce(in_, nullptr, 4, scclFloat, scclSum, 0, comm_, nullptr),
                 "recvbuff is null");
  EXPECT_REFUSED(scclRecv(nullptr, 4, scclFloat, 1, comm_, nullptr), "recvbuff is null");
  EXPECT_REFUSED(scclAllReduce(in_, in_ + 3, 4, scclFloat, scclSum, comm_, nullptr), "overlap");
  EXPECT_REFUSED(scclAllGather(out_ + 4, out_, 4, scclFloat, comm_, nullptr),
                 "sendbuff == recvbuff +0 bytes");
  EXPECT_REFUSED(scclReduceScatter(in_, in_, 4, scclFloat, scclSum, comms_[1], nullptr),
                 "sendbuff == recvbuff -16 bytes");
  EXPECT_REFUSED(Launch(scclOpAllReduce,
                        [&](scclCall_t& call) {
                          call.recvbuff = in_;
                          call.datatype = scclHalf;
                          call.outputType = scclFloat;
                        }),
                 "cannot run in place");
}

TEST_F(BadArguments, CountsThatOverflow) {
  EXPECT_REFUSED(scclAllReduce(in_, out_, SIZE_MAX / 4 + 2, scclFloat, scclSum, comm_, nullptr),
                 "would span 18446744073709551620 bytes");
  EXPECT_REFUSED(scclAllGather(in_, out_, size_t{1} << 46, scclFloat, comm_, nullptr),
                 "recvbuff would span");
  EXPECT_REFUSED(scclSend(in_, SIZE_MAX, scclDouble, 1, comm_, nullptr), "sendbuff would span");
  EXPECT_REFUSED(Launch(scclOpAlltoAll, [](scclCall_t& call) { call.stride = SIZE_MAX; }),
                 "would span");
  const size_t matrix[] = {1, SIZE_MAX, 1, 1};
  EXPECT_REFUSED(scclAlltoAllVC(in_, matrix, out_, scclFloat, comm_, nullptr), "would span");
  const size_t counts[] = {2, 2};
  const size_t far[] = {0, SIZE_MAX};
  EXPECT_REFUSED(scclAllGatherV(in_, 2, out_, counts, far, scclFloat, comm_, nullptr),
                 "would span");
}

TEST_F(BadArguments, Ranks) {
  EXPECT_REFUSED(scclBcast(out_, 4, scclFloat, 2, comm_, nullptr), "root is 2; expected 0 to 1");
  EXPECT_REFUSED(scclGather(in_, out_, 4, scclFloat, -1, comm_, nullptr), "root is -1");
  EXPECT_REFUSED(scclSend(in_, 4, scclFloat, SCCL_ANY_SOURCE, comm_, nullptr), "peer is -1");
  EXPECT_REFUSED(scclRecvTagged(out_, 4, scclFloat, 1, -5, nullptr, comm_, nullptr), "tag is -5");
  const scclSendRecvItem_t items[] = {{1, in_, 4, scclFloat, 1, 0}, {0, out_, 4, scclFloat, 2, 0}};
  EXPECT_REFUSED(scclBatchSendRecv(items, 2, comm_, nullptr), "peer is 2");
}

TEST_F(BadArguments, TypesAndOperators) {
  EXPECT_REFUSED(
      scclAllReduce(in_, out_, 4, static_cast<scclDataType_t>(12), scclSum, comm_, nullptr),
      "datatype is 12");
  EXPECT_REFUSED(
      scclAllReduce(in_, out_, 4, static_cast<scclDataType_t>(263), scclSum, comm_, nullptr),
      "datatype is 263");
  EXPECT_REFUSED(
      scclAllReduce(in_, out_, 4, scclFloat, static_cast<scclRedOp_t>(-9), comm_, nullptr),
      "op is -9");
  EXPECT_REFUSED(scclAllReduce(in_, out_, 4, scclFloat, scclXor, comm_, nullptr),
                 "op is xor, which float32 lacks");
  EXPECT_REFUSED(Launch(scclOpAllReduce, [](scclCall_t& call) { call.outputType = scclHalf; }),
                 "output type is float16");

  scclRedOp_t op = scclSum;
  ASSERT_SCCL(scclRedOpCreatePreMulSum(&op, in_, scclFloat, scclScalarHostImmediate, comm_));
  EXPECT_REFUSED(scclAllReduce(in_, out_, 4, scclInt32, op, comm_, nullptr),
                 "the type of the pre-multiplied sum");
  EXPECT_REFUSED(scclAllReduce(in_, out_, 4, scclFloat, op, comms_[1], nullptr),
                 "of this communicator");
  ASSERT_SCCL(scclRedOpDestroy(op, comm_));
  EXPECT_REFUSED(scclRedOpDestroy(op, comm_), "a live pre-multiplied sum");
}

TEST_F(BadArguments, UnevenBlocks) {
  const size_t counts[] = {3, 4};
  const size_t others[] = {2, 4};
  const size_t apart[] = {0, 8};
  const size_t close[] = {3, 0};
  EXPECT_REFUSED(scclAllGatherV(in_, 4, out_, counts, apart, scclFloat, comm_, nullptr),
                 "sendcount is 4; expected 3");
  EXPECT_REFUSED(
      scclReduceScatterV(in_, counts, nullptr, out_, 3, scclFloat, scclSum, comm_, nullptr),
      "senddispls is null");
  EXPECT_REFUSED(scclAllGatherV(in_, 3, out_, counts, close, scclFloat, comm_, nullptr),
                 "rank 1 and rank 0 overlap");
  EXPECT_REFUSED(scclAlltoAllV(in_, counts, apart, out_, others, apart, scclFloat, comm_, nullptr),
                 "recvcounts[0] is 2");
}

TEST_F(BadArguments, InPlaceOverABlockThatAnotherRankIsSent) {
  const size_t counts[] = {4, 4};
  const size_t shared[] = {0, 2};
  EXPECT_REFUSED(
      scclReduceScatterV(in_, counts, shared, in_, 4, scclFloat, scclSum, comm_, nullptr),
      "cannot run in place");
}

TEST_F(BadArguments, Descriptor) {
  EXPECT_REFUSED(scclLaunch(nullptr, comm_, nullptr), "call is null");
  EXPECT_REFUSED(Launch(static_cast<scclOperation_t>(99), [](scclCall_t&) {}), "operation is 99");
  EXPECT_REFUSED(Launch(scclOpAllReduce, [](scclCall_t& call) { call.size = 0; }),
                 "call->size is 0");
  EXPECT_REFUSED(Launch(scclOpAllGather, [](scclCall_t& call) { call.stride = 3; }), "stride is 3");
  EXPECT_REFUSED(Launch(scclOpAllReduce, [](scclCall_t& call) { call.stride = 9; }), "stride is 9");
  EXPECT_REFUSED(Launch(scclOpAlltoAll, [](scclCall_t& call) { call.recvCount = 5; }),
                 "recvCount is 5");
  EXPECT_REFUSED(Launch(scclOpAlltoAll, [](scclCall_t& call) { call.outputType = scclInt32; }),
                 "output type is int32");
  EXPECT_REFUSED(Launch(scclOpAllReduce, [](scclCall_t& call) { call.algorithm = "spiral\n"; }),
                 "algorithm is \"spiral\"");
  EXPECT_REFUSED(Launch(scclOpAlltoAll, [](scclCall_t& call) { call.algorithm = "two-shot"; }),
                 "serves AlltoAll");
  EXPECT_REFUSED(Launch(scclOpAllReduce, [](scclCall_t& call) { call.engine = scclEngineKernel; }),
                 "engine is 2");
  const std::string tag(300, 'x');
  EXPECT_REFUSED(Launch(scclOpAllReduce, [&](scclCall_t& call) { call.opTag = tag.c_str(); }),
                 "opTag is too long");
  const char* text = nullptr;
  ASSERT_SCCL(scclCallDescribe(&call_, comm_, &text));
  EXPECT_STREQ(text, "AllReduce(count=4, type=float32, op=sum)");
}

TEST_F(BadArguments, Creation) {
  scclUniqueId id{};
  scclComm_t comm = comm_;
  EXPECT_REFUSED(scclCommInitRank(&comm, 1, id, 0, SCCL_HOST), "commId is not an id");
  EXPECT_EQ(comm, nullptr);
  ASSERT_SCCL(scclGetUniqueId(&id));
  EXPECT_REFUSED(scclCommInitRank(nullptr, 1, id, 0, SCCL_HOST), "comm is null");
  EXPECT_REFUSED(scclCommInitRank(&comm, 0, id, 0, SCCL_HOST), "nranks is 0");
  EXPECT_REFUSED(scclCommInitRank(&comm, 2, id, 2, SCCL_HOST), "rank is 2");
  EXPECT_REFUSED(scclCommInitRank(&comm, 1, id, 0, -2), "device is -2");
  EXPECT_SCCL_ERROR(scclCommInitRank(&comm, 1, id, 0, 0), scclInvalidArgument, nullptr,
                    HasSubstr("--config=cuda"));
  const scclConfig_t zeroed{};
  EXPECT_REFUSED(scclCommInitRankConfig(&comm, 1, id, 0, &zeroed, SCCL_HOST),
                 "SCCL_CONFIG_INITIALIZER");
  EXPECT_REFUSED(scclCommSplit(comm_, -2, 0, &comm, nullptr), "color is -2");
  const int twice[] = {1, 1};
  EXPECT_REFUSED(scclCommCreateFromRanks(comm_, 2, twice, &comm, nullptr), "ranks[1] is 1");
  EXPECT_REFUSED(scclBarrier(nullptr, nullptr), "comm is null");
  EXPECT_REFUSED(scclCommCount(comm_, nullptr), "count is null");
}

TEST_F(BadArguments, Memory) {
  void* memory = in_;
  EXPECT_SCCL_ERROR(scclMemAlloc(&memory, SIZE_MAX, SCCL_HOST), scclSystemError, nullptr,
                    HasSubstr("cannot allocate"));
  EXPECT_EQ(memory, nullptr);
  EXPECT_REFUSED(scclMemFree(in_), "a live result of scclMemAlloc");
  void* handle = nullptr;
  ASSERT_SCCL(scclCommRegister(comm_, in_, 64, &handle));
  EXPECT_REFUSED(scclCommDeregister(comms_[1], handle), "a live registration");
  EXPECT_SCCL(scclCommDeregister(comm_, handle));
}

}  // namespace
}  // namespace sccl::test
