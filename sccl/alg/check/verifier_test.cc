// Breaks right schedules in one way at a time.

#include "sccl/alg/check/verifier.h"

#include <functional>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "sccl/alg/test_job.h"

namespace sccl {
namespace {

using ::testing::HasSubstr;
using enum Stage;

Endpoint In(uint64_t offset = 0) { return Endpoint::Input(offset); }
Endpoint Out(uint64_t offset = 0) { return Endpoint::Output(offset); }
Endpoint Peer(int rank) { return Endpoint::Peer(rank); }
Endpoint Partials(uint64_t offset = 0) {
  return {.place = Endpoint::Place::kPartials, .offset = offset};
}

// A step, in a form that can be edited.
struct Line {
  uint32_t round;
  Stage from;
  Stage to;
  uint64_t count;
  std::vector<Endpoint> sources;
  std::vector<Endpoint> destinations;
};
using Lines = std::vector<Line>;

struct Script {
  absl::StatusOr<Proof> Verify() const {
    std::vector<Itinerary> itineraries(ranks.size());
    for (size_t rank = 0; rank < ranks.size(); ++rank) {
      itineraries[rank].rounds = 6;
      itineraries[rank].advance = advance;
      Itinerary::Pass& pass = itineraries[rank].passes.emplace_back();
      pass.repeats = segments;
      if (declares_overwrite) pass.schedule.set_overwrites_what_it_sends();
      for (const Line& line : ranks[rank]) {
        pass.schedule.AddStep(line.round, line.from, line.to, line.count);
        for (const Endpoint& source : line.sources) pass.schedule.From(source);
        for (const Endpoint& destination : line.destinations) pass.schedule.To(destination);
      }
    }
    const Call call = {.signature = {.count = count, .operation = operation}};
    return sccl::Verify(std::vector(ranks.size(), call), itineraries);
  }

  std::string Flaw() const { return std::string(Verify().status().message()); }

  Operation operation;
  uint64_t count;
  std::vector<Lines> ranks;
  uint64_t segments = 1;
  uint64_t advance = 0;
  bool declares_overwrite = true;
};

// Everyone sends everyone two elements, and reduces in rank order.
Script AllReduce(int ranks) {
  Script script = {Operation::kAllReduce, 2, {}};
  for (int rank = 0; rank < ranks; ++rank) {
    Lines lines = {{0, kRaw, kRaw, 2, {In()}, {}}, {1, kRaw, kFinal, 2, {}, {Out()}}};
    for (int peer = 0; peer < ranks; ++peer) {
      if (peer != rank) lines[0].destinations.push_back(Peer(peer));
      lines[1].sources.push_back(peer == rank ? In() : Peer(peer));
    }
    script.ranks.push_back(lines);
  }
  return script;
}

TEST(Verifier, SaysWhetherTheTreeIsStrict) {
  Script script = AllReduce(3);
  EXPECT_TRUE(script.Verify().value().strict);
  std::swap(script.ranks[0][1].sources[0], script.ranks[0][1].sources[1]);
  EXPECT_TRUE(script.Verify().value().strict) << "a + b is b + a";
  for (Lines& lines : script.ranks) std::swap(lines[1].sources[1], lines[1].sources[2]);
  EXPECT_THAT(script.Flaw(), HasSubstr("another order than rank 0's"));
  std::swap(script.ranks[0][1].sources[0], script.ranks[0][1].sources[2]);
  EXPECT_FALSE(script.Verify().value().strict);
}

TEST(Verifier, NamesTheRuleThatAStepBreaks) {
  const std::pair<std::string, std::function<void(Lines&)>> cases[] = {
      {"does not count every rank once", [](Lines& s) { s[1].sources.push_back(In()); }},
      {"does not count every rank once",
       [](Lines& s) { s[1].sources.erase(s[1].sources.begin()); }},
      {"never receives", [](Lines& s) { s[1].sources.pop_back(); }},
      {"which sends nothing", [](Lines& s) { s[0].destinations.pop_back(); }},
      {"which sends another count", [](Lines& s) { s[0].count = 1; }},
      {"which sends another stage", [](Lines& s) { s[1].from = kPartial; }},
      {"which sends in another round", [](Lines& s) { s[1].round = 2; }},
      {"beyond the itinerary's", [](Lines& s) { s[1].round = 6; }},
      {"listed after a later round", [](Lines& s) { std::swap(s[0], s[1]); }},
      {"not another rank", [](Lines& s) { s[0].destinations.push_back(Peer(0)); }},
      {"not listed first", [](Lines& s) { s[0].destinations.push_back(Out()); }},
      {"converts what it sends", [](Lines& s) { s[0].to = kPartial; }},
      {"goes outside its blocks", [](Lines& s) { s[0].sources[0] = In(1); }},
      {"goes beyond a buffer", [](Lines& s) { s[1].destinations[0] = Out(1); }},
      {"writes the input", [](Lines& s) { s[1].destinations[0] = In(); }},
      {"a place for another stage", [](Lines& s) { s[1].to = kPartial; }},
      {"reads what it has not written", [](Lines& s) { s[1].sources[0] = Partials(); }},
      {"output twice", [](Lines& s) { s.push_back({2, kRaw, kFinal, 1, {In()}, {Out()}}); }},
      {"reduces final values",
       [](Lines& s) { s.push_back({2, kFinal, kPartial, 1, {Out()}, {Partials()}}); }},
      {"mistakes the stage",
       [](Lines& s) { s.push_back({2, kPartial, kPartial, 1, {In()}, {Partials()}}); }},
      {"is never written", [](Lines& s) { s[1].to = kPartial, s[1].destinations[0] = Partials(); }},
      {"in place, rank 0, in round 2 of segment 0, reads input that it has overwritten",
       [](Lines& s) { s.push_back({2, kRaw, kPartial, 1, {In()}, {Partials()}}); }},
      {"twice in one round",
       [](Lines& s) { s.insert(s.begin(), 2, {0, kRaw, kPartial, 1, {In()}, {Partials()}}); }},
      {"what another step of the round writes",
       [](Lines& s) {
         s[1].sources[0] = Partials();
         s.insert(s.begin() + 1, {1, kRaw, kPartial, 2, {In()}, {Partials()}});
       }},
      {"writes what the round reads elsewhere",
       [](Lines& s) { s.insert(s.begin() + 1, {1, kRaw, kPartial, 2, {In()}, {Partials()}}); }},
      {"reduces different elements",
       [](Lines& s) {
         s[1].sources[0] = Partials();
         s.insert(s.begin(), {{0, kRaw, kPartial, 1, {In(0)}, {Partials(1)}},
                              {0, kRaw, kPartial, 1, {In(1)}, {Partials(0)}}});
       }},
  };
  for (const auto& [flaw, spoil] : cases) {
    Script script = AllReduce(3);
    spoil(script.ranks[0]);
    EXPECT_THAT(script.Flaw(), HasSubstr(flaw));
  }
}

TEST(Verifier, GuardsWhatIsSentInPlace) {
  Script script = AllReduce(2);
  script.declares_overwrite = false;
  EXPECT_THAT(script.Flaw(), HasSubstr("without saying so"));

  // Rank 0 sends its elements one by one, and overwrites both in one step.
  script = AllReduce(2);
  script.ranks[0] = {{0, kRaw, kRaw, 1, {In(0)}, {Peer(1)}},
                     {0, kRaw, kRaw, 1, {In(1)}, {Peer(1)}},
                     script.ranks[0][1]};
  script.ranks[1] = {script.ranks[1][0],
                     {1, kRaw, kPartial, 1, {Peer(0)}, {Partials(0)}},
                     {1, kRaw, kPartial, 1, {Peer(0)}, {Partials(1)}},
                     {2, kPartial, kFinal, 2, {Partials(), In()}, {Out()}}};
  EXPECT_THAT(script.Flaw(), HasSubstr("overwrites a part of what the round before sends"));
}

TEST(Verifier, RejectsAnAlltoAllThatShiftsInPlace) {
  Script script = {Operation::kAlltoAll, 1, {}};
  for (int rank = 0; rank < 3; ++rank) {
    Lines& lines =
        script.ranks.emplace_back(Lines{{0, kFinal, kFinal, 1, {In(rank)}, {Out(rank)}}});
    for (uint32_t k = 1; k < 3; ++k) {
      const int to = static_cast<int>(rank + k) % 3, from = static_cast<int>(rank + 3 - k) % 3;
      lines.push_back({k - 1, kFinal, kFinal, 1, {In(to)}, {Peer(to)}});
      lines.push_back({k, kFinal, kFinal, 1, {Peer(from)}, {Out(from)}});
    }
  }
  EXPECT_THAT(script.Flaw(),
              AllOf(HasSubstr("in place"), HasSubstr("input that it has overwritten")));
}

TEST(Verifier, ChecksWhatIsMoved) {
  Script script = {Operation::kBroadcast,
                   2,
                   {{{0, kFinal, kFinal, 2, {In()}, {Out(), Peer(1)}}},
                    {{1, kFinal, kFinal, 2, {Peer(0)}, {Out()}}}}};
  EXPECT_EQ(script.Flaw(), "");
  script.ranks[0] = {{0, kFinal, kFinal, 2, {In()}, {Out()}},
                     {0, kFinal, kFinal, 2, {Out()}, {Peer(1)}}};
  EXPECT_THAT(script.Flaw(), HasSubstr("sends what the same round copies"));

  script = {
      Operation::kGather,
      1,
      {{{0, kFinal, kFinal, 1, {In()}, {Out(1)}}, {1, kFinal, kFinal, 1, {Peer(1)}, {Out(0)}}},
       {{0, kFinal, kFinal, 1, {In()}, {Peer(0)}}}}};
  EXPECT_THAT(script.Flaw(), HasSubstr("comes from another rank"));
  script = {Operation::kScatter,
            1,
            {{{0, kFinal, kFinal, 1, {In(0)}, {Out(), Peer(1)}}},
             {{1, kFinal, kFinal, 1, {Peer(0)}, {Out()}}}}};
  EXPECT_THAT(script.Flaw(), HasSubstr("rank 1's output is another element"));
}

TEST(Verifier, KeepsSegmentsApart) {
  Script script = AllReduce(2);
  script.count = 4;
  script.segments = script.advance = 2;
  EXPECT_EQ(script.Flaw(), "");
  script.advance = 1;
  EXPECT_THAT(script.Flaw(), HasSubstr("another segment touches"));
}

TEST(Verifier, FindsAWaitThatOnlySlackInALinkWouldEnd) {
  // Rank 1 reduces two messages of one link in one step, so the first would have to wait in it.
  const Script script = {
      Operation::kBarrier,
      0,
      {{{0, kRaw, kRaw, 0, {In()}, {Peer(1)}},
        {0, kRaw, kRaw, 0, {In()}, {Peer(1)}},
        {1, kRaw, kFinal, 0, {Peer(1), In()}, {Out()}}},
       {{0, kRaw, kRaw, 0, {In()}, {Peer(0)}}, {1, kRaw, kFinal, 0, {Peer(0), Peer(0)}, {Out()}}}}};
  EXPECT_THAT(script.Flaw(), HasSubstr("deadlock"));
}

TEST(Verifier, FindsADeadlockThatArisesOnlyInPlace) {
  // Each rank's first receive overwrites what it sends second, behind its own first message.
  Script script = AllReduce(2);
  for (int rank = 0; rank < 2; ++rank) {
    const Endpoint peer = Peer(1 - rank);
    script.ranks[rank] = {{0, kRaw, kRaw, 1, {In(rank)}, {peer}},
                          {0, kRaw, kRaw, 1, {In(1 - rank)}, {peer}},
                          {1, kRaw, kFinal, 1, {peer, In(1 - rank)}, {Out(1 - rank)}},
                          {1, kRaw, kFinal, 1, {peer, In(rank)}, {Out(rank)}}};
  }
  EXPECT_THAT(script.Verify().status().message(), HasSubstr("in place, deadlock"));
}

TEST(Verifier, RejectsABarrierThatHearsOnlyFromANeighbour) {
  Script script = {Operation::kBarrier, 0, {}};
  for (int rank = 0; rank < 3; ++rank) {
    script.ranks.push_back({{0, kFinal, kFinal, 0, {In()}, {Peer((rank + 1) % 3)}},
                            {1, kFinal, kFinal, 0, {Peer((rank + 2) % 3)}, {Out()}}});
  }
  EXPECT_THAT(script.Flaw(), HasSubstr("rank 0 never hears from rank 1"));
}

TEST(Verifier, MissesNoDroppedStepOfARealSchedule) {
  Selector selector(MakeCluster({{2, 3}}), {}, Asking("level0:ring;level1:H-D_R"));
  for (const Operation operation :
       {Operation::kAllReduce, Operation::kReduceScatter, Operation::kGather}) {
    Job job(operation, 5, 3);
    ASSERT_TRUE(job.Route(selector).ok());
    ASSERT_TRUE(job.Verify().ok());
    for (size_t rank = 0; rank < 5; ++rank) {
      const Schedule& whole = job.itineraries()[rank].passes[0].schedule;
      for (const Step& dropped : whole.steps()) {
        std::vector itineraries(job.itineraries().begin(), job.itineraries().end());
        Schedule& schedule = itineraries[rank].passes[0].schedule;
        schedule.Clear();
        const auto copy = [&](const Endpoint& end) {
          return end.extent_count == 0 ? end : schedule.Range(end.place, whole.Extents(end));
        };
        for (const Step& step : whole.steps()) {
          if (&step == &dropped) continue;
          schedule.AddStep(step.round, step.from, step.to, step.count);
          for (const Endpoint& source : whole.Sources(step)) schedule.From(copy(source));
          for (const Endpoint& destination : whole.Destinations(step))
            schedule.To(copy(destination));
        }
        if (whole.overwrites_what_it_sends()) schedule.set_overwrites_what_it_sends();
        EXPECT_FALSE(Verify(std::vector(5, job.call()), itineraries).ok());
      }
    }
  }
}

}  // namespace
}  // namespace sccl
