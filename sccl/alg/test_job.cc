#include "sccl/alg/test_job.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "sccl/alg/registry.h"
#include "sccl/core/status.h"

namespace sccl {
namespace {

// In any order, with gaps.
std::vector<Block> LayOut(std::span<const uint64_t> counts, std::minstd_rand& random) {
  std::vector<size_t> order(counts.size());
  std::iota(order.begin(), order.end(), 0);
  if (random() % 2 == 0) std::ranges::shuffle(order, random);
  std::vector<Block> blocks(counts.size());
  uint64_t end = 0;
  for (const size_t rank : order) {
    blocks[rank] = {end + random() % 2, counts[rank]};
    end = blocks[rank].offset + counts[rank];
  }
  return blocks;
}

}  // namespace

Cluster MakeCluster(const std::vector<std::vector<int>>& pods, uint32_t seed) {
  std::vector<Seat> seats;
  int host = 0;
  for (int pod = 0; pod < std::ssize(pods); ++pod) {
    for (const int size : pods[pod]) seats.insert(seats.end(), size, {host++, pod});
  }
  if (seed != 0) std::ranges::shuffle(seats, std::minstd_rand(seed));
  return Cluster(seats);
}

Settings Asking(std::string_view algorithm, Determinism determinism) {
  Settings settings;
  settings.determinism = determinism;
  if (!algorithm.empty())
    settings.algorithms = AlgorithmRequest::Parse(algorithm, AlgorithmNames()).value();
  return settings;
}

Job::Job(Operation operation, int ranks, uint64_t count, uint32_t seed)
    : extras_(ranks), calls_(ranks), itineraries_(ranks) {
  const OperationInfo& info = InfoOf(operation);
  std::minstd_rand random(seed + 1);
  const Signature signature = {.count = info.uneven || operation == Operation::kBarrier ? 0 : count,
                               .operation = operation,
                               .type = DataType::kFloat32,
                               .output_type = DataType::kFloat32,
                               .root = info.rooted() ? static_cast<int>(seed % ranks) : 0};
  // AlltoAllV's counts are symmetric, so that it can run in place, and AlltoAllVC's are not.
  const auto count_of = [&](uint32_t from, uint32_t to) -> uint64_t {
    uint32_t pair = info.split_input ? to : from;
    if (IsAlltoAll(operation))
      pair = from * to + from + (operation == Operation::kAlltoAllV ? to : 0);
    return (uint64_t{pair + seed} * 2654435761 >> 7) % (count + 1);
  };
  for (int rank = 0; rank < ranks; ++rank) {
    calls_[rank].signature = signature;
    if (!info.uneven) {
      if (seed != 0 && !OnOneVector(operation) && random() % 2 == 0)
        calls_[rank].stride = count + random() % 3;
      continue;
    }
    std::vector<uint64_t> sent, received;
    for (int peer = 0; peer < ranks; ++peer) {
      sent.push_back(count_of(rank, peer));
      received.push_back(count_of(peer, rank));
    }
    CallExtras& extras = extras_[rank];
    if (info.split_input) extras.input_blocks = LayOut(sent, random);
    if (info.split_output)
      extras.output_blocks =
          operation == Operation::kAlltoAllV ? extras.input_blocks : LayOut(received, random);
    calls_[rank].extras = &extras;
  }
}

void Job::Compose(const Recipe& recipe, Budget budget) {
  for (int rank = 0; rank < std::ssize(calls_); ++rank)
    sccl::Compose(recipe, calls_[rank], rank, budget, itineraries_[rank]);
}

absl::Status Job::Route(Selector& selector) {
  for (int rank = 0; rank < std::ssize(calls_); ++rank)
    SCCL_RETURN_IF_ERROR(selector.Route(calls_[rank], rank, itineraries_[rank]));
  return absl::OkStatus();
}

}  // namespace sccl
