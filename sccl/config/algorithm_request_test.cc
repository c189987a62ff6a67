#include "sccl/config/algorithm_request.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <random>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sccl {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::MatchesRegex;

constexpr std::string_view kNames[] = {"two-shot", "ring", "H-D_R", "NB", "pairwise"};

absl::StatusOr<AlgorithmRequest> Parse(std::string_view text) {
  return AlgorithmRequest::Parse(text, kNames);
}

TEST(AlgorithmRequest, SpellingsOfOneMeaningHaveOneText) {
  const std::pair<std::string_view, std::string_view> cases[] = {
      {"", ""},
      {"level0:NA;level1:default;level2:null", ""},
      {"send=ring/sendrecv=NB", ""},
      {" Two-Shot\r", "two-shot"},
      {"reduce=ring/others=RING", "ring"},
      {"level2:nb ; Level 1:h-d_r", "level1:H-D_R;level2:NB"},
      {"alltoall=level0:NA;level1:pairwise/broadcast=level1:ring",
       "broadcast=level1:ring/alltoall=level1:pairwise"},
      {"others=ring/barrier=NA", "barrier=auto/others=ring"}};
  for (const auto& [text, canonical] : cases) EXPECT_EQ(Parse(text).value().Text(), canonical);
}

TEST(AlgorithmRequest, ErrorsGiveThePositionAndTheRule) {
  const struct {
    std::string text, rule, place;
  } cases[] = {{"level1 : rang", "(two-shot, ring, H-D_R, NB, pairwise)", R"(10 has "rang")"},
               {"level1:ring;", "levelN:algorithm", "13 has nothing"},
               {"ring;level1:NB", "levelN:algorithm", R"(1 has "ring")"},
               {"level1:ring;level1:NB", "each level at most once", R"(13 has "level1")"},
               {"level4:ring", "level0, level1 or level2", R"(1 has "level4")"},
               {"level3:rang", "an algorithm", R"(8 has "rang")"},
               {"level1:ring/reduce=level1:NB", "operation=choice", R"(1 has "level1:ring")"},
               {"level1:ring/level2:NB", "operation=choice", R"(1 has "level1:ring")"},
               {"reduce=ring/", "operation=choice", "13 has nothing"},
               {"reduce=", "an algorithm", "8 has nothing"},
               {"reduce=NB/Reduce=NB", "each operation at most once", R"(11 has "Reduce")"},
               {"allgatherv=NB", "an operation (allreduce, ", R"(1 has "allgatherv")"},
               {std::string(4097, ' '), "at most 4096 bytes", ""}};
  for (const auto& [text, rule, place] : cases) {
    const absl::Status status = Parse(text).status();
    EXPECT_EQ(status.code(), absl::StatusCode::kInvalidArgument) << text;
    EXPECT_THAT(status.message(), AllOf(HasSubstr(rule), HasSubstr(place)));
  }
}

TEST(AlgorithmRequestDeathTest, Level3WarnsOnceAndChoosesNothing) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(std::_Exit(Parse("level3:NB")->Text() != Parse("level3:ring")->Text()),
              ::testing::ExitedWithCode(0),
              MatchesRegex("[^\n]* version [^\n]*\n\n[^\n]* WARN [^\n]*level3[^\n]*\n"));
}

TEST(AlgorithmRequestProperty, EachOperationGetsWhatWasDrawnForIt) {
  // In the order of Operation.
  const std::string keys[] = {"allreduce", "reduce",        "broadcast",     "allgather",
                              "allgather", "reducescatter", "reducescatter", "scatter",
                              "gather",    "alltoall",      "alltoall",      "alltoall",
                              "barrier"};
  std::mt19937 random(1);
  const auto draw = [&](AlgorithmWish& wish) -> std::string {
    if (random() % 2) return wish.flat = kNames[random() % std::size(kNames)];
    std::vector<std::string> items;
    for (size_t level = 0; level < kLevels; ++level) {
      if (random() % 2) wish.levels[level] = kNames[random() % std::size(kNames)];
      const std::string& name = wish.levels[level];
      items.push_back(absl::StrCat("level", level, ":", name.empty() ? "NA" : name));
    }
    std::ranges::shuffle(items, random);
    return absl::StrJoin(items, ";");
  };
  for (int round = 0; round < 1000; ++round) {
    std::map<std::string, AlgorithmWish> drawn;
    std::vector<std::string> entries;
    for (size_t n = random() % 12; n > 0; --n) {
      const std::string key = random() % 8 ? keys[random() % std::size(keys)] : "others";
      if (!drawn.contains(key)) entries.push_back(key + "=" + draw(drawn[key]));
    }
    std::string text;
    for (const char c : absl::StrJoin(entries, "/")) {
      text += random() % 2 ? absl::ascii_toupper(c) : c;
      if (random() % 10 == 0) text += ' ';
    }
    SCOPED_TRACE(text);

    const AlgorithmRequest request = Parse(text).value();
    for (size_t i = 0; i < std::size(keys); ++i) {
      ASSERT_EQ(request.wishes[i], drawn[drawn.contains(keys[i]) ? keys[i] : "others"]);
    }
    ASSERT_TRUE(request.For(Operation::kSend).automatic());
    ASSERT_EQ(Parse(request.Text()).value().wishes, request.wishes);
  }
}

}  // namespace
}  // namespace sccl
