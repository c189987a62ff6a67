#include "sccl/dfx/dossier.h"

#include <sys/stat.h>

#include <fstream>
#include <string>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "sccl/dfx/archive.h"
#include "sccl/dfx/dossier_format.h"

namespace sccl {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr int64_t kStart = 1'800'000'000'000'000'000;

// Ten barriers, a millisecond apart. Rank r is on host r, and arrives `lateness[r]` ns late.
Dossier Barriers(const std::vector<int64_t>& lateness) {
  Dossier dossier;
  dossier.id = 0xfedcba9876543210;
  dossier.time = kStart;
  for (const int64_t late : lateness) {
    dossier.sources.push_back({"host" + std::to_string(dossier.ranks.size()), true});
    RankState& state = dossier.ranks.emplace_back();
    state.submitted = state.head = state.tail = 10;
    state.recent.resize(10);
    for (int64_t time = kStart; state.times.size() < 10; time += 1'000'000) {
      state.times.push_back({time + late, time + std::ranges::max(lateness) + 100});
    }
  }
  return dossier;
}

TEST(Stragglers, AreCountedAndTimed) {
  Dossier dossier = Barriers({0, 5000, 0});
  dossier.ranks[2].times[4].began += 6000;
  const std::vector<Straggler> stragglers = FindStragglers(dossier.ranks);
  ASSERT_EQ(stragglers.size(), 2);
  EXPECT_EQ(stragglers[0].rank, 1);
  EXPECT_EQ(stragglers[0].times_last, 9);
  EXPECT_EQ(stragglers[0].calls, 10);
  EXPECT_EQ(stragglers[0].mean_delay, absl::Microseconds(5));
  EXPECT_EQ(stragglers[1].worst_delay, absl::Microseconds(6));
}

TEST(Collate, TakesEachRankFromItsOwnHostAndCorrectsItsClock) {
  const Dossier truth = Barriers({0, 0});
  for (const int64_t skew : {int64_t{0}, int64_t{-3'000'000'000}, int64_t{40'000}}) {
    std::vector<Dossier> views = {truth, truth};
    for (CallTimes& times : views[1].ranks[1].times)
      times = {times.began + skew, times.ended + skew};
    for (const int host : {0, 1}) {
      views[host].ranks[1 - host] = {};
      views[host].sources[1 - host].first_hand = false;
    }
    const std::vector<Dossier> merged = Collate(views);
    ASSERT_EQ(merged.size(), 1);
    EXPECT_LE(std::abs(merged[0].ranks[1].TimesOf(3).began - truth.ranks[1].TimesOf(3).began), 1)
        << skew;
  }
}

TEST(Format, KeepsWhatADiagnosisNeeds) {
  Dossier dossier = Barriers({0, 0, 0});
  dossier.ranks[0].waiting = true;
  dossier.ranks[0].transfer = {
      .signature = {.count = 3, .operation = Operation::kRecv, .root = kAnySource}};
  dossier.ranks[1].detour = ExplainWait(dossier.ranks, 0, 5, "row");
  dossier.ranks[2].presence = Presence::kDied;
  dossier.ranks[2].wait_status = 0;
  const Dossier read = DecodeDossier(EncodeDossier(dossier)).value();
  EXPECT_EQ(read.id, dossier.id);
  EXPECT_EQ(read.ranks[0].transfer->Describe(), "Recv(count=3, type=uint8, peer=any)");
  EXPECT_EQ(TextIn(read.ranks[1].detour->cause), "no rank has sent what rank 0 waits for");
  EXPECT_EQ(read.ranks[1].TimesOf(1).ended, kStart + 100);
  EXPECT_THAT(read.Diagnose().text, HasSubstr("; it exited with status 0"));
}

TEST(Format, RefusesEveryTruncationAndForeignText) {
  const std::string text = EncodeDossier(Barriers({0}));
  for (size_t size = 0; size + 1 < text.size(); ++size) {
    ASSERT_FALSE(DecodeDossier(text.substr(0, size)).ok()) << size;
  }
  const auto error = [](std::string_view bad) {
    return std::string(DecodeDossier(bad).status().message());
  };
  EXPECT_THAT(error(text.substr(0, text.size() / 2)), HasSubstr("cut short"));
  EXPECT_THAT(error("{\"a\": 1}"), HasSubstr("not a file of SCCL's records"));
  EXPECT_THAT(error(R"({"format":"sccl-records","version":2})"), HasSubstr("have version 2"));
  EXPECT_THAT(
      error(
          R"({"format":"sccl-records","version":1,"ranks":[{"presence":"left","waiting_for":1}]})"),
      HasSubstr("ranks[0].waiting_for is 1"));
}

// This file must open in every later release. Never change it.
TEST(Format, OpensVersion1) {
  const Dossier dossier = LoadDossier("sccl/dfx/testdata/version1.sccl.json").value();
  const Finding finding = dossier.Diagnose().finding;
  EXPECT_EQ(finding.fault, Fault::kAbsent);
  EXPECT_EQ(finding.call, 10);
  EXPECT_THAT(finding.culprits(), ElementsAre(2));
  EXPECT_THAT(DiagnoseStall(dossier.ranks, 0).text,
              HasSubstr("call 10, AllReduce(count=1024, type=float32, op=sum): rank 2 never made"));
  EXPECT_EQ(FindStragglers(dossier.ranks)[0].rank, 1);
  EXPECT_EQ(std::ranges::count(dossier.tasks, TaskState::kWaiting, &Task::state), 1);
}

TEST(Archive, IsPrivateAndKeepsOnlyTheNewest) {
  const std::string directory = testing::TempDir() + "new/records";
  Dossier dossier = Barriers({0});
  std::vector<std::string> saved;
  for (; saved.size() < kMostRecordFiles + 2; dossier.time += 1'000'000'000) {
    saved.push_back(SaveDossier(directory, dossier, 0).value());
    if (saved.size() == 1) std::ofstream(directory + "/0-notes.json") << "mine";
  }
  EXPECT_EQ(ListRecords(directory).value(), std::vector(saved.begin() + 2, saved.end()));
  struct stat file{};
  EXPECT_EQ(stat((directory + "/0-notes.json").c_str(), &file), 0);
  stat(directory.c_str(), &file);
  EXPECT_EQ(file.st_mode & 0777, 0700);
  stat(saved.back().c_str(), &file);
  EXPECT_EQ(file.st_mode & 0777, 0600);

  ASSERT_EQ(truncate(saved.back().c_str(), kMostRecordBytes), 0);
  const std::string newest = SaveDossier(directory, dossier, 0).value();
  EXPECT_THAT(ListRecords(directory).value(), ElementsAre(newest));
}

}  // namespace
}  // namespace sccl
