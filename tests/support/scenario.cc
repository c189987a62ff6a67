#include "tests/support/scenario.h"

#include <algorithm>
#include <cstring>
#include <span>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "sccl/device/runtime.h"
#include "tests/support/job.h"

namespace sccl::test {
namespace {

constexpr size_t kGuardBytes = 128;
constexpr std::byte kGuard{0xa5};
// A block repeats its rank's pattern, so that the slow reference runs on this many elements only.
// Being prime, the period never lines up with a chunk.
constexpr size_t kPeriod = 251;

bool IsAnyOf(scclOperation_t operation, std::initializer_list<scclOperation_t> list) {
  return std::ranges::count(list, operation) != 0;
}
bool Reduces(scclOperation_t operation) {
  return IsAnyOf(operation,
                 {scclOpAllReduce, scclOpReduce, scclOpReduceScatter, scclOpReduceScatterV});
}
bool IsAllToAll(scclOperation_t operation) {
  return IsAnyOf(operation, {scclOpAlltoAll, scclOpAlltoAllV, scclOpAlltoAllVC});
}
bool SplitsInput(scclOperation_t operation) {
  return IsAllToAll(operation) ||
         IsAnyOf(operation, {scclOpReduceScatter, scclOpReduceScatterV, scclOpScatter});
}
bool SplitsOutput(scclOperation_t operation) {
  return IsAllToAll(operation) ||
         IsAnyOf(operation, {scclOpAllGather, scclOpAllGatherV, scclOpGather});
}
bool IsUneven(scclOperation_t operation) {
  return IsAnyOf(operation,
                 {scclOpAllGatherV, scclOpReduceScatterV, scclOpAlltoAllV, scclOpAlltoAllVC});
}
bool FromRoot(scclOperation_t operation) {
  return IsAnyOf(operation, {scclOpBroadcast, scclOpScatter});
}
bool ToRoot(scclOperation_t operation) { return IsAnyOf(operation, {scclOpReduce, scclOpGather}); }

template <class Range>
auto Pick(const Range& choices, std::mt19937_64& random) {
  return std::data(choices)[random() % std::size(choices)];
}

// Every magnitude is as likely as any other, and powers of two come with their neighbours.
size_t DrawCount(size_t most, std::mt19937_64& random) {
  const size_t power = size_t{1} << random() % std::bit_width(most);
  return random() % 2 == 0 ? power - 1 + random() % 3 : random() % (2 * power);
}

Bytes Elements(const Scenario& scenario, size_t count, std::mt19937_64& random) {
  Bytes elements = RandomElements(scenario.type, count, random);
  const bool rounds = IsFloat(scenario.type) || IsFloat(scenario.output_type);
  if (!scenario.exact || !rounds || !Reduces(scenario.operation) || scenario.op == scclMin ||
      scenario.op == scclMax) {
    return elements;
  }
  // Sums of small whole numbers are exact, and so are products of a few powers of two.
  const size_t size = BytesOf(scenario.type);
  for (size_t at = 0; at < elements.size(); at += size) {
    const int magnitude = 1 + static_cast<int>(random() % (scenario.op == scclProd ? 2 : 8));
    const int value = scenario.type == scclUint8 || random() % 2 == 0 ? magnitude : -magnitude;
    const uint64_t bits = IsFloat(scenario.type) ? Encode(scenario.type, value) : value;
    std::memcpy(&elements[at], &bits, size);
  }
  return elements;
}

// The pattern of input block `block`: each starts at another place in it.
void Repeat(const Bytes& pattern, size_t size, int block, size_t count, std::byte* to) {
  for (size_t done = 0, phase = block * 17 % kPeriod; done < count; phase = 0) {
    const size_t run = std::min(count - done, kPeriod - phase);
    std::memcpy(to + done * size, &pattern[phase * size], run * size);
    done += run;
  }
}

}  // namespace

void CopyBytes(int device, void* to, const void* from, size_t bytes) {
  if (device == SCCL_HOST) {
    std::memcpy(to, from, bytes);
  } else {
    EXPECT_EQ((*device::GetRuntime())->Copy(device, to, from, bytes), absl::OkStatus());
  }
}

Scenario Scenario::Draw(std::mt19937_64& random, int ranks, size_t most_bytes) {
  Scenario scenario{.operation = static_cast<scclOperation_t>(random() % (scclOpBarrier + 1)),
                    .ranks = ranks};
  scenario.type = scenario.output_type = Pick(kAllTypes, random);
  if (Reduces(scenario.operation)) {
    scenario.op = Pick(OperatorsOf(scenario.type), random);
    if (random() % 3 == 0) {
      scenario.output_type = Pick(OutputTypesOf(scenario.type, scenario.op), random);
    }
  }
  scenario.root = static_cast<int>(random() % ranks);
  const size_t most = most_bytes / BytesOf(scenario.output_type);
  scenario.count = scenario.operation == scclOpBarrier ? 0 : DrawCount(most, random);
  const bool symmetric = random() % 2 == 0;  // An AlltoAllV can then be in place.
  for (int from = 0; from < ranks && IsUneven(scenario.operation); ++from) {
    for (int to = 0; to < ranks; ++to) {
      scenario.matrix.push_back(symmetric && to < from ? scenario.matrix[to * ranks + from]
                                                       : DrawCount(scenario.count + 1, random));
    }
  }
  if (!SplitsInput(scenario.operation) && !SplitsOutput(scenario.operation)) {
    const char* const algorithms[] = {nullptr, nullptr, "one-shot", "two-shot"};
    scenario.algorithm = Pick(algorithms, random);
  }
  scenario.seed = random();
  return scenario;
}

std::string Scenario::Describe() const {
  return absl::StrFormat("operation %d, %d ranks, type %d to %d, op %d, root %d, count %d [%s], %s",
                         operation, ranks, type, output_type, op, root, count,
                         absl::StrJoin(matrix, " "),
                         algorithm != nullptr ? algorithm : "automatic");
}

Placement Placement::Draw(std::mt19937_64& random) {
  const auto sometimes = [&random](size_t bound) {
    return random() % 2 == 0 ? random() % bound : 0;
  };
  return {random() % 3 == 0, sometimes(9), sometimes(64), sometimes(64), random() % 4 == 0};
}

size_t Trial::Count(int from, int to) const {
  if (scenario_.operation == scclOpAllGatherV) return scenario_.matrix[from];
  if (scenario_.operation == scclOpReduceScatterV) return scenario_.matrix[to];
  return IsUneven(scenario_.operation) ? scenario_.matrix[from * scenario_.ranks + to]
                                       : scenario_.count;
}

Trial::Side Trial::Lay(int rank, bool input, size_t gap) const {
  const scclOperation_t operation = scenario_.operation;
  Side side;
  if (rank != scenario_.root && (input ? FromRoot(operation) : ToRoot(operation))) return side;
  const int blocks =
      (input ? SplitsInput(operation) : SplitsOutput(operation)) ? scenario_.ranks : 1;
  for (int block = 0; block < blocks; ++block) {
    side.counts.push_back(input ? Count(rank, block) : Count(block, rank));
  }
  // Blocks with places of their own go in reverse if there is a gap.
  const bool reversed = IsUneven(operation) && gap != 0;
  side.displacements.resize(blocks);
  for (int i = 0; i < blocks; ++i) {
    const int block = reversed ? blocks - 1 - i : i;
    side.displacements[block] = side.elements;
    side.elements += side.counts[block] + gap;
  }
  return side;
}

Trial::Trial(const Scenario& scenario, const Placement& placement, int rank, scclComm_t comm)
    : scenario_(scenario),
      rank_(rank),
      comm_(comm),
      library_memory_(placement.library_memory),
      device_(placement.device) {
  const scclOperation_t operation = scenario.operation;
  const bool split = SplitsInput(operation) || SplitsOutput(operation);
  const size_t gap = split && operation != scclOpAlltoAllVC ? placement.gap : 0;
  input_ = Lay(rank, /*input=*/true, gap);
  output_ = Lay(rank, /*input=*/false, gap);
  const size_t input_size = BytesOf(scenario.type);
  const size_t input_bytes = input_.elements * input_size;
  const size_t output_bytes = output_.elements * BytesOf(scenario.output_type);

  size_t input_at = kGuardBytes + placement.input_shift;
  size_t output_at = (input_at + input_bytes) / 64 * 64 + 2 * kGuardBytes + placement.output_shift;
  if (placement.in_place && scenario.type == scenario.output_type && !input_.counts.empty() &&
      !output_.counts.empty() && (!IsAllToAll(operation) || input_.counts == output_.counts)) {
    output_at = input_at;
    if (SplitsInput(operation) && !SplitsOutput(operation)) {
      output_at += input_.displacements[rank] * input_size;
    }
    if (SplitsOutput(operation) && !SplitsInput(operation)) {
      input_at += output_.displacements[rank] * input_size;
    }
  }

  std::mt19937_64 random(scenario.seed);
  std::vector<Bytes> patterns(scenario.ranks);
  for (Bytes& pattern : patterns) pattern = Elements(scenario, kPeriod, random);
  const Bytes factors = Elements(scenario, scenario.ranks, random);
  expected_.assign(std::max(input_at + input_bytes, output_at + output_bytes) + kGuardBytes,
                   kGuard);
  for (int block = 0; block < std::ssize(input_.counts); ++block) {
    Repeat(patterns[rank], input_size, block, input_.counts[block],
           &expected_[input_at + input_.displacements[block] * input_size]);
  }
  if (library_memory_) {
    EXPECT_SCCL(
        scclMemAlloc(reinterpret_cast<void**>(&memory_), expected_.size(), placement.device));
  } else {
    memory_ = new std::byte[expected_.size()];
  }
  CopyBytes(device_, memory_, expected_.data(), expected_.size());
  Expect(patterns, factors, output_at);

  call_.operation = operation;
  call_.sendbuff = input_.counts.empty() ? nullptr : memory_ + input_at;
  call_.recvbuff = output_.counts.empty() ? nullptr : memory_ + output_at;
  call_.count = Count(rank, rank);
  call_.stride = gap != 0 && !IsUneven(operation) ? scenario.count + gap : 0;
  call_.datatype = scenario.type;
  if (scenario.output_type != scenario.type) call_.outputType = scenario.output_type;
  call_.op = scenario.op;
  call_.root = scenario.root;
  call_.sendCounts = operation == scclOpAlltoAllVC ? scenario_.matrix.data() : input_.counts.data();
  call_.sendDispls = input_.displacements.data();
  call_.recvCounts = output_.counts.data();
  call_.recvDispls = output_.displacements.data();
  call_.algorithm = scenario.algorithm;
  if (scenario.op == kPreMulSum) {
    EXPECT_SCCL(scclRedOpCreatePreMulSum(&call_.op,
                                         const_cast<std::byte*>(&factors[rank * input_size]),
                                         scenario.type, scclScalarHostImmediate, comm));
  }
}

void Trial::Expect(const std::vector<Bytes>& patterns, const Bytes& factors, size_t output_at) {
  const scclOperation_t operation = scenario_.operation;
  const size_t size = BytesOf(scenario_.output_type);
  const Bytes reduced = Reduces(operation) ? Reduce(patterns, scenario_.type, scenario_.output_type,
                                                    scenario_.op, factors)
                                           : Bytes();
  for (int block = 0; block < std::ssize(output_.counts); ++block) {
    const Bytes& pattern =
        Reduces(operation) ? reduced : patterns[FromRoot(operation) ? scenario_.root : block];
    Repeat(pattern, size, SplitsInput(operation) ? rank_ : 0, output_.counts[block],
           &expected_[output_at + output_.displacements[block] * size]);
  }
}

Trial::~Trial() {
  if (scenario_.op == kPreMulSum) {
    EXPECT_SCCL(scclRedOpDestroy(call_.op, comm_));
  }
  if (library_memory_) {
    EXPECT_SCCL(scclMemFree(memory_));
  } else {
    delete[] memory_;
  }
}

scclResult_t Trial::Launch(scclStream_t stream) const {
  const scclCall_t& c = call_;
  if (c.stride != 0 || c.algorithm != nullptr || c.outputType != scclSameType) {
    return scclLaunch(&c, comm_, stream);
  }
  switch (c.operation) {
    case scclOpAllReduce:
      return scclAllReduce(c.sendbuff, c.recvbuff, c.count, c.datatype, c.op, comm_, stream);
    case scclOpReduce:
      return scclReduce(c.sendbuff, c.recvbuff, c.count, c.datatype, c.op, c.root, comm_, stream);
    case scclOpBroadcast:
      return scclBroadcast(c.sendbuff, c.recvbuff, c.count, c.datatype, c.root, comm_, stream);
    case scclOpAllGather:
      return scclAllGather(c.sendbuff, c.recvbuff, c.count, c.datatype, comm_, stream);
    case scclOpAllGatherV:
      return scclAllGatherV(c.sendbuff, c.count, c.recvbuff, c.recvCounts, c.recvDispls, c.datatype,
                            comm_, stream);
    case scclOpReduceScatter:
      return scclReduceScatter(c.sendbuff, c.recvbuff, c.count, c.datatype, c.op, comm_, stream);
    case scclOpReduceScatterV:
      return scclReduceScatterV(c.sendbuff, c.sendCounts, c.sendDispls, c.recvbuff, c.count,
                                c.datatype, c.op, comm_, stream);
    case scclOpScatter:
      return scclScatter(c.sendbuff, c.recvbuff, c.count, c.datatype, c.root, comm_, stream);
    case scclOpGather:
      return scclGather(c.sendbuff, c.recvbuff, c.count, c.datatype, c.root, comm_, stream);
    case scclOpAlltoAll:
      return scclAlltoAll(c.sendbuff, c.recvbuff, c.count, c.datatype, comm_, stream);
    case scclOpAlltoAllV:
      return scclAlltoAllV(c.sendbuff, c.sendCounts, c.sendDispls, c.recvbuff, c.recvCounts,
                           c.recvDispls, c.datatype, comm_, stream);
    case scclOpAlltoAllVC:
      return scclAlltoAllVC(c.sendbuff, c.sendCounts, c.recvbuff, c.datatype, comm_, stream);
    default:
      return scclBarrier(comm_, stream);
  }
}

void Trial::Check() const {
  Bytes fetched(device_ == SCCL_HOST ? 0 : expected_.size());
  if (!fetched.empty()) CopyBytes(device_, fetched.data(), memory_, fetched.size());
  const std::span actual(fetched.empty() ? memory_ : fetched.data(), expected_.size());
  if (std::memcmp(actual.data(), expected_.data(), expected_.size()) == 0) return;
  const auto [wanted, found] = std::ranges::mismatch(expected_, actual);
  ADD_FAILURE() << absl::StrFormat(
      "%s: byte %d from the output's start is %#x, not %#x", scenario_.Describe(),
      memory_ + (found - actual.begin()) - static_cast<std::byte*>(call_.recvbuff),
      static_cast<int>(*found), static_cast<int>(*wanted));
}

}  // namespace sccl::test
