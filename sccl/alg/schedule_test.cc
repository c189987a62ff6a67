// Runs every rank's schedule on symbols, a round at a time.

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gtest/gtest.h"
#include "sccl/alg/registry.h"
#include "sccl/alg/selector.h"

namespace sccl {
namespace {

using Values = std::vector<std::string>;
using Messages = std::map<std::pair<int, int>, Values>;  // By sender and receiver.

std::string Symbol(int rank, uint64_t index) { return absl::StrCat(rank, ".", index); }

Values RunSources(const Schedule& schedule, const Step& step, int rank, Messages& arrived) {
  Values result(step.count);
  for (const Endpoint& source : schedule.Sources(step)) {
    Values values;
    if (source.place == Endpoint::Place::kPeer) {
      auto message = arrived.extract({source.peer, rank});
      EXPECT_TRUE(message && message.mapped().size() == step.count)
          << source.peer << " to " << rank;
      if (message) values = std::move(message.mapped());
    }
    for (uint64_t i = 0; i < step.count; ++i) {
      absl::StrAppend(&result[i], result[i].empty() ? "" : "+",
                      values.empty() ? Symbol(rank, source.offset + i) : values[i]);
    }
  }
  return result;
}

std::vector<std::map<uint64_t, std::string>> Simulate(const Algorithm& algorithm, const Call& call,
                                                      int ranks) {
  std::vector<Schedule> schedules(ranks);
  for (int rank = 0; rank < ranks; ++rank) algorithm.build(call, {rank, ranks}, schedules[rank]);
  std::vector<std::map<uint64_t, std::string>> outputs(ranks);
  Messages arrived;
  for (uint32_t round = 0; round < 4; ++round) {
    Messages sent;
    for (int rank = 0; rank < ranks; ++rank) {
      for (const Step& step : schedules[rank].steps()) {
        if (step.round != round) continue;
        EXPECT_TRUE(step.destination_count > 0 && (step.reduces() || step.source_count == 1));
        const Values result = RunSources(schedules[rank], step, rank, arrived);
        for (const Endpoint& to : schedules[rank].Destinations(step)) {
          if (to.place == Endpoint::Place::kPeer) {
            EXPECT_TRUE(sent.emplace(std::pair(rank, to.peer), result).second)
                << "two ranges in one round";
            continue;
          }
          for (uint64_t i = 0; i < step.count; ++i) {
            EXPECT_TRUE(outputs[rank].emplace(to.offset + i, result[i]).second) << "written twice";
          }
        }
      }
    }
    EXPECT_TRUE(arrived.empty()) << "sent, but not received in the next round";
    arrived = std::move(sent);
  }
  return outputs;
}

std::map<uint64_t, std::string> Expected(const Call& call, int rank, int ranks) {
  const OperationInfo& info = call.info();
  const uint64_t count = call.signature.count;
  std::map<uint64_t, std::string> output;
  if (info.to_root && rank != call.signature.root) return output;
  for (int from = 0; from < ranks; ++from) {
    if (info.from_root && from != call.signature.root) continue;
    for (uint64_t i = 0; i < count; ++i) {
      std::string& value = output[(info.split_output ? from * count : 0) + i];
      absl::StrAppend(&value, value.empty() ? "" : "+",
                      Symbol(from, (info.split_input ? rank * count : 0) + i));
    }
  }
  return output;
}

TEST(Schedules, UseEachInputOnceAndInRankOrder) {
  for (const Algorithm* algorithm : Algorithms()) {
    for (size_t number = 0; number < kOperations.size(); ++number) {
      const auto operation = static_cast<Operation>(number);
      const OperationInfo& info = InfoOf(operation);
      if (info.uneven || !algorithm->serves(operation)) continue;
      for (const int ranks : {1, 2, 3, 5, 8}) {
        for (const uint64_t count : {0, 3, algorithm == &kTwoShot ? 1601 : 2}) {
          if (operation == Operation::kBarrier && count != 0) continue;
          SCOPED_TRACE(absl::StrCat(algorithm->name, " ", info.name, " of ", count, " on ", ranks));
          const Call call{.signature = {.count = count,
                                        .operation = operation,
                                        .root = info.rooted() ? ranks / 2 : 0}};
          const auto outputs = Simulate(*algorithm, call, ranks);
          for (int rank = 0; rank < ranks; ++rank) {
            ASSERT_TRUE(outputs[rank] == Expected(call, rank, ranks)) << rank;
          }
        }
      }
    }
  }
}

}  // namespace
}  // namespace sccl
