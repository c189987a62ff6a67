// Verifies recipes, whether or not the selector would choose them. With SWEEP=full, large groups
// also get empty and segmented calls, and there are twenty times the random clusters.

#include <cstdlib>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gtest/gtest.h"
#include "sccl/alg/registry.h"
#include "sccl/alg/test_job.h"

namespace sccl {
namespace {

const bool kFull = std::getenv("SWEEP") != nullptr;
constexpr size_t kAmple = size_t{1} << 30;

std::vector<Choice> ChoicesFor(Operation operation, bool nested) {
  std::vector<Choice> choices;
  for (const Algorithm* algorithm : Algorithms()) {
    const bool direct = algorithm->build != nullptr;
    if (!algorithm->serves(operation) || (direct && nested)) continue;
    choices.push_back({algorithm, Form::kSliced});
    if (direct || !OnOneVector(operation) || algorithm->two_slices) continue;
    choices.push_back({algorithm, Form::kWhole});
    if (algorithm->exchange != nullptr && !InfoOf(operation).rooted())
      choices.push_back({algorithm, Form::kExchange});
  }
  return choices;
}

std::string Describe(const Recipe& recipe) {
  std::string text;
  for (size_t t = 0; t < recipe.tiers(); ++t) {
    absl::StrAppend(&text, recipe.At(t).algorithm->name, " in form ", recipe.At(t).form,
                    " on groups of ", absl::StrJoin(recipe.hierarchy->tiers()[t].sizes, ","), "; ");
  }
  return absl::StrCat(text, recipe.segments, " segments, share ", recipe.first_share);
}

testing::AssertionResult Holds(const Recipe& recipe, Operation operation, uint64_t count,
                               uint32_t seed, size_t budget = kAmple) {
  const int ranks = recipe.hierarchy->ranks();
  Job job(operation, ranks, count, seed);
  job.Compose(recipe, {budget, sizeof(float)});
  const absl::StatusOr<Proof> proof = job.Verify();
  const auto failure = [&] {
    return testing::AssertionFailure()
           << InfoOf(operation).name << " of " << count << " on " << ranks << " ranks, seed "
           << seed << ", by " << Describe(recipe) << ": ";
  };
  if (!proof.ok()) return failure() << proof.status().message();
  bool strict = recipe.hierarchy->keeps_strict_tree() && recipe.first_share == 1;
  for (size_t t = 0; t < recipe.tiers(); ++t) {
    strict = strict &&
             (recipe.At(t).algorithm->strict || recipe.hierarchy->tiers()[t].sizes.back() <= 2);
  }
  if (strict && !proof->strict) return failure() << "not the strict tree";
  const size_t scratch = (proof->partials + proof->spare) * sizeof(float) * Itinerary::kLanes;
  if (scratch > budget) return failure() << scratch << " bytes of scratch";
  return testing::AssertionSuccess();
}

Recipe FlatRecipe(const Hierarchy& hierarchy, Choice choice) {
  return {&hierarchy, {choice, choice, choice}};
}

TEST(Composer, EveryAlgorithmAndOperationOnOneTo64Ranks) {
  std::minstd_rand random(1);
  for (int ranks = 1; ranks <= 64; ++ranks) {
    const Hierarchy hierarchy = Hierarchy::Flat(Cluster::OneHost(ranks));
    const uint32_t one_in =
        kFull || kThinning == 1 ? 1 : kThinning / 4 + kThinning * ranks * ranks / 256;
    for (const Operation operation : kCollectives) {
      for (const Choice choice : ChoicesFor(operation, false)) {
        if (random() % one_in != 0) continue;
        Recipe recipe = FlatRecipe(hierarchy, choice);
        const bool sliced_vector = OnOneVector(operation) && choice.form == Form::kSliced;
        ASSERT_TRUE(
            Holds(recipe, operation, sliced_vector ? ranks + random() % ranks : 2, random()));
        if (!kFull && ranks > 12) continue;
        ASSERT_TRUE(Holds(recipe, operation, 0, random()));
        recipe.segments = 6;
        ASSERT_TRUE(Holds(recipe, operation, sliced_vector ? 6 * ranks + 5 : 11, random()));
      }
    }
  }
}

TEST(Composer, TwoShotWithSeveralOwners) {
  for (const int ranks : {2, 3, 5}) {
    const Hierarchy hierarchy = Hierarchy::Flat(Cluster::OneHost(ranks));
    for (const Operation operation :
         {Operation::kAllReduce, Operation::kReduce, Operation::kBroadcast}) {
      EXPECT_TRUE(
          Holds(FlatRecipe(hierarchy, {FindAlgorithm("two-shot")}), operation, 1601, ranks / 2));
    }
  }
}

Cluster RandomCluster(std::minstd_rand& random, bool equal_hosts) {
  std::vector<std::vector<int>> pods(1 + random() % 3);
  const int largest = 1 + static_cast<int>(random() % (pods.size() == 1 ? 8 : 5));
  for (std::vector<int>& hosts : pods) {
    hosts.resize(1 + random() % (pods.size() == 1 ? 7 : 4));
    for (int& size : hosts) size = equal_hosts ? largest : 1 + static_cast<int>(random() % largest);
  }
  return MakeCluster(pods, random() % 2 == 0 ? 0 : random());
}

TEST(Composer, AnyAlgorithmsNestOverAnyHostsAndPods) {
  std::minstd_rand random(2);
  for (int trial = 0; trial < (kFull ? 40000 : 2000 / kThinning); ++trial) {
    const bool splits = trial % 4 == 0;
    const Cluster cluster = RandomCluster(random, splits);
    const Operation operation = kCollectives[random() % kCollectives.size()];
    const bool flat = IsAlltoAll(operation) || trial % 16 == 1;
    const Hierarchy hierarchy = flat ? Hierarchy::Flat(cluster) : Hierarchy::Nested(cluster);
    const std::vector<Choice> choices = ChoicesFor(operation, true);
    Recipe recipe = {.hierarchy = &hierarchy, .segments = random() % 3 == 0 ? 1 + random() % 6 : 1};
    for (Choice& choice : recipe.by_level) choice = choices[random() % choices.size()];
    std::optional<Hierarchy> second;
    if (splits && !flat) {
      recipe.second_hierarchy = &second.emplace(Hierarchy::HostsLast(cluster));
      recipe.first_share = static_cast<double>(random() % 4) / 4;
    }
    const uint64_t count = random() % (OnOneVector(operation) ? 4 * cluster.ranks() : 7);
    ASSERT_TRUE(Holds(recipe, operation, count, random())) << "trial " << trial;
  }
}

TEST(Composer, AlignedHostsAndPodsKeepTheStrictTree) {
  using Pods = std::vector<std::vector<int>>;
  for (const Pods& pods : {Pods{{4, 4, 4}}, Pods{{4, 4, 3}}, Pods{{2, 2}, {2, 2}, {1}},
                           Pods{{1, 1, 1, 1}, {1, 1, 1}}}) {
    const Hierarchy hierarchy = Hierarchy::Nested(MakeCluster(pods));
    ASSERT_TRUE(hierarchy.keeps_strict_tree());
    for (const Choice choice : ChoicesFor(Operation::kAllReduce, true)) {
      if (!choice.algorithm->strict) continue;
      EXPECT_TRUE(Holds(FlatRecipe(hierarchy, choice), Operation::kAllReduce, 30, 0));
    }
  }
  for (const Cluster& cluster :
       {EqualHosts(2, 3), MakeCluster({{2, 4}}), MakeCluster({{4, 2, 2, 2}}),
        MakeCluster({{2, 2, 2}, {2, 2}}), MakeCluster({{4, 4}}, 5)}) {
    const Hierarchy hierarchy = Hierarchy::Nested(cluster);
    EXPECT_FALSE(hierarchy.keeps_strict_tree());
    Job job(Operation::kAllReduce, cluster.ranks(), 30);
    job.Compose(FlatRecipe(hierarchy, {FindAlgorithm("fullmesh")}), {kAmple, sizeof(float)});
    EXPECT_FALSE(job.Verify().value().strict);
  }
}

TEST(Composer, ScratchStaysWithinTheBudget) {
  std::minstd_rand random(3);
  for (const Cluster& cluster :
       {Cluster::OneHost(7), MakeCluster({{3, 1, 2}}), MakeCluster({{2, 2}, {2}})}) {
    const Hierarchy hierarchy = Hierarchy::Nested(cluster);
    for (const Operation operation :
         {Operation::kAllReduce, Operation::kReduce, Operation::kBroadcast,
          Operation::kReduceScatterV, Operation::kGather, Operation::kScatter}) {
      for (const Choice choice : ChoicesFor(operation, true)) {
        if (random() % kThinning != 0) continue;
        EXPECT_TRUE(Holds(FlatRecipe(hierarchy, choice), operation,
                          OnOneVector(operation) ? 300 : 50, random(), 1024));
      }
    }
  }
}

TEST(Composer, LongSlicesStartOnCacheLines) {
  const Hierarchy hierarchy = Hierarchy::Flat(Cluster::OneHost(3));
  Recipe recipe = FlatRecipe(hierarchy, {FindAlgorithm("ring")});
  recipe.segments = 2;
  Job job(Operation::kAllReduce, 3, 7001);
  job.Compose(recipe, {kAmple, sizeof(float)});
  EXPECT_TRUE(job.Verify().ok());
  EXPECT_EQ(job.itineraries()[0].advance % 64, 0);
  for (const Endpoint& endpoint : job.itineraries()[0].passes[0].schedule.endpoints())
    EXPECT_EQ(endpoint.offset % 64, 0);
}

TEST(Composer, AhcUsesEveryRankBetweenHostsAndBrokeDoesNot) {
  const Cluster cluster = MakeCluster({{2, 3}});
  const Hierarchy hierarchy = Hierarchy::Nested(cluster);
  const auto crossing_ranks = [&](std::string_view name) {
    Job job(Operation::kAllReduce, 5, 60);
    job.Compose(FlatRecipe(hierarchy, {FindAlgorithm(name)}), {kAmple, sizeof(float)});
    int crossing = 0;
    for (int rank = 0; rank < 5; ++rank) {
      crossing += std::ranges::any_of(
          job.itineraries()[rank].passes[0].schedule.endpoints(), [&](const Endpoint& end) {
            return end.place == Endpoint::Place::kPeer &&
                   cluster.SeatOf(end.peer).host != cluster.SeatOf(rank).host;
          });
    }
    return crossing;
  };
  EXPECT_EQ(crossing_ranks("AHC"), 5);
  EXPECT_EQ(crossing_ranks("AHC_BROKE"), 4);
}

}  // namespace
}  // namespace sccl
