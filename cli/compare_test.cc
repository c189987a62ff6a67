#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "cli/test_shell.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sccl::cli {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// The keys of a buffer.
constexpr char kPlain[] = R"("Norm":2)";
constexpr char kNan[] = R"("Norm":2,"nan_count":1,"first_bad_index":5)";
constexpr char kNone[] = "";

// A dump written here, with none of the probe's code.
class Fake {
 public:
  struct Call {
    std::string name;
    std::string input = kPlain;
    std::string output = kPlain;
    std::string operation = "all_reduce";
    int ranks = 3;
    std::string more = {};
  };

  void Add(int step, int rank, const Call& call) {
    const auto buffers = [](const std::string& keys) {
      return keys.empty() ? "" : absl::StrCat(R"({"dtype":"float32","shape":[64],)", keys, "}");
    };
    std::vector<std::string>& lines = files_[absl::StrCat("step", step, "/rank", rank)];
    lines.push_back(absl::StrFormat(
        R"("%s":{%s"order":%d,"rank":%d,"input_kwargs":{"operation":"%s","ranks":%d,"op":"sum"},)"
        R"("input_args":[%s],"output":[%s]})",
        call.name, call.more, lines.size(), rank, call.operation, call.ranks, buffers(call.input),
        buffers(call.output)));
  }

  // All three ranks make `call`, except that `odd_rank` makes `odd`.
  void AddAll(int step, const Call& call, int odd_rank, const Call& odd) {
    for (int rank = 0; rank < 3; ++rank) Add(step, rank, rank == odd_rank ? odd : call);
  }
  void AddAll(int step, const Call& call) { AddAll(step, call, -1, call); }

  // Returns a command that puts the dump in the script's folder.
  std::string As(const std::string& name) const {
    const fs::path root = testing::TempDir() + "fake-" + name;
    fs::remove_all(root);
    for (const auto& [folder, lines] : files_) {
      fs::create_directories(root / folder);
      std::ofstream(root / folder / "dump.json") << R"({"format":"sccl-probe","version":1,"data":{)"
                                                 << absl::StrJoin(lines, ",\n") << "}}";
    }
    return absl::StrCat("cp -r '", root.string(), "' ", name, "; ");
  }

 private:
  std::map<std::string, std::vector<std::string>> files_;
};

std::string Version1() {
  return absl::StrCat("cp -rL '", fs::absolute("cli/compare/testdata/version1").string(),
                      "' v1; chmod -R u+w v1; ");
}

TEST(Compare, NamesTheRankThatSuppliedTheFirstNan) {
  Fake dump;
  dump.AddAll(2, {"a"});
  dump.AddAll(10, {"c", kNan, kNan});
  dump.AddAll(9, {"b", kPlain, kNan}, 1, {"b", kNan, kNan});
  const Outcome outcome = Shell(dump.As("d") + "sccl compare d");
  EXPECT_EQ(outcome.exit_status, 1);
  EXPECT_THAT(outcome.out, HasSubstr("First NaN or infinity: step 9, b\n  rank 1: the input has 1 "
                                     "NaN in float32[64], from index 5"));
  EXPECT_EQ(Shell(dump.As("d") + "sccl compare d --step 0-8").exit_status, 0);
}

TEST(Compare, SaysThatACallProducedItOnlyIfAllInputsAreKnown) {
  Fake dump;
  dump.AddAll(0, {"a", kPlain, kNan});
  EXPECT_THAT(Shell(dump.As("d") + "sccl compare d --json").out,
              HasSubstr(R"("kind": "produced")"));
  EXPECT_THAT(Shell(dump.As("d") + "rm -r d/step0/rank1; sccl compare d --json").out,
              HasSubstr(R"("kind": "received")"));
}

TEST(Compare, ARankThatReceivedTheNanIsNotItsSource) {
  Fake dump;
  dump.Add(0, 0, {"in", kNone, kNan, "recv"});
  dump.Add(0, 0, {"onward", kNan, kNone, "send"});
  for (const char* name : {"x", "y", "z"}) dump.Add(0, 1, {name, kPlain, kNone, "send"});
  dump.Add(0, 1, {"out", kNan, kNone, "send"});
  EXPECT_THAT(Shell(dump.As("d") + "sccl compare d").out,
              HasSubstr("First NaN or infinity: step 0, out\n  rank 1:"));
}

TEST(Compare, FindsTheOddRankOut) {
  Fake dump;
  dump.AddAll(0, {"scaled"}, 2, {"scaled", R"("Norm":200)"});
  dump.AddAll(1, {"split", kPlain, R"("md5":"aa")"}, 0, {"split", kPlain, R"("md5":"bb")"});
  const Outcome outcome = Shell(dump.As("d") + "sccl compare d");
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr("apart: step 0, scaled\n  rank 2: the input's norm is 100 times"),
                    HasSubstr("First difference: step 1, split\n  rank 0:")));
  EXPECT_EQ(outcome.exit_status, 1);
  EXPECT_EQ(Shell(dump.As("d") + "sccl compare d --step 0").exit_status, 0);
  EXPECT_EQ(Shell(dump.As("d") + "sccl compare d --step 0 --strict").exit_status, 1);
}

TEST(Compare, PairsCallsByNameInAnyOrder) {
  constexpr int kCalls = 8000;  // Several rounds of reading.
  Fake test;
  Fake reference;
  for (int i = 0; i < kCalls; ++i) {
    test.AddAll(0, {absl::StrCat("c", i), kPlain, i >= 700 ? R"("Norm":4)" : kPlain});
    reference.AddAll(0, {absl::StrCat("c", (i * 11 + 1) % (kCalls + 1))});
  }
  test.AddAll(1, {"later"});
  EXPECT_THAT(Shell(test.As("t") + reference.As("r") + "sccl compare t r").out,
              AllOf(HasSubstr("7299 with errors, 2 with warnings"),
                    HasSubstr("the reference lacks 3 files"),
                    HasSubstr("First difference: step 0, c700\n  rank 0, rank 1 and rank 2: the "
                              "output differs, although no rank's input does")));
}

TEST(Compare, NamesStayText) {
  Fake dump;
  dump.AddAll(0, {R"(=cmd(\"x\"),</script><b>\u001b[2J)", kNan});
  const Outcome outcome = Shell(
      dump.As("d") + "sccl compare d -o t.csv --html p.html; sed -n 2p t.csv; grep '<b>' p.html");
  EXPECT_THAT(outcome.out,
              AllOf(HasSubstr(R"(0,0,"'=cmd(""x""),</script><b>\x1b[2J",input.0,error)"),
                    Not(HasSubstr("\x1b")), Not(HasSubstr("\"names\""))));
}

TEST(Compare, ReadsNoFileOutsideTheDump) {
  for (const char* name : {"../../../../outside.bin", "link.bin"}) {
    Fake dump;
    dump.AddAll(0, {"a", kPlain, absl::StrCat(R"("data_name":")", name, "\"")});
    EXPECT_THAT(Shell(dump.As("d") + R"(head -c 256 /dev/zero >outside.bin
        for r in d/step0/*; do mkdir $r/dump_tensor_data; ln -s $PWD/outside.bin $_/link.bin; done
        sccl compare d)")
                    .out,
                HasSubstr("leads out of dump_tensor_data"));
  }
}

TEST(Compare, RefusesWhatItCannotRead) {
  Fake dump;
  dump.AddAll(0, {"a"});
  const std::pair<std::string, std::string> cases[] = {
      {"sccl compare", "got 0 dumps"},
      {"sccl compare nowhere", "nowhere: cannot be read"},
      {"mkdir e; sccl compare e", "holds no step<S>/rank<R>/dump.json"},
      {"sccl compare d --step 4", "no such step"},
      {"sccl compare d --html no/p.html", "cannot write no/p.html"},
      {"sccl compare d -o /dev/full", "cannot write /dev/full"},
      {"sccl compare d --acc-check", "record with the task tensor"},
      {"cp -r d e; mv e/step0 e/step1; sccl compare d e", "no call in common"},
      {"truncate -s 90 $F; sccl compare d", "rank1/dump.json: entry \"a\": cut short"},
      {"sed -i s/'n\":1'/'n\":2'/ $F; sccl compare d", "version 2"},
      {"sed -i s/sccl-probe/other/ $F; sccl compare d", "not a dump"},
      {"sed -i s/float32/float33/ $F; sccl compare d", "\"dtype\" is not an element type"},
      {"sccl replay d b", "such as a"},
      {"sccl replay d a", "do not fit its buffers"},
      {"rm $F; sccl replay d a", "the dump has 2 of its 3 ranks"},
  };
  for (const auto& [script, message] : cases) {
    const Outcome outcome = Shell(dump.As("d") + "F=d/step0/rank1/dump.json; " + script);
    EXPECT_EQ(outcome.exit_status, 2) << script;
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }
}

TEST(Compare, OpensVersion1AsWrittenAndAsEditorsSaveIt) {
  const Outcome plain = Shell(Version1() + "sccl compare v1 --acc-check");
  EXPECT_THAT(plain.out,
              AllOf(HasSubstr("acc_check recomputed 4 of 4 calls"),
                    HasSubstr("step 1, world.all_reduce.0.backward\n  rank 1: the input")));
  EXPECT_EQ(Shell(Version1() +
                  R"(sed -i '1s/^/\xef\xbb\xbf/; s/,"/ ,\r\n\t"/g; s/":/" : /g' v1/*/*/dump.json
                                  sccl compare v1 --acc-check)")
                .out,
            plain.out);
  EXPECT_THAT(Shell(Version1() + "sccl replay v1 world.all_reduce.0.backward").err,
              HasSubstr("choose one, such as --step 0"));
  const Outcome replay = Shell(Version1() + "sccl replay v1 --step 0 world.all_reduce.0.backward");
  EXPECT_EQ(replay.exit_status, 0) << replay.err;
  EXPECT_THAT(replay.out, HasSubstr("2           0  identical"));
}

TEST(Compare, NamesASupplierThatWroteNoDump) {
  EXPECT_THAT(Shell(Version1() + "rm -r v1/*/rank1; sccl compare v1").out,
              HasSubstr("step 1, world.all_reduce.0.backward\n  rank 1: overflow_check"));
}

TEST(Compare, AccCheckAndReplayCatchAResultThatAllRanksShare) {
  const std::string spoil = Version1() + R"(
    for f in v1/step0/*/*/*all_reduce*output*; do truncate -s -4 $f; printf AAAA >>$f; done; )";
  EXPECT_EQ(Shell(spoil + "sccl compare v1 --step 0").exit_status, 0);
  for (const char* command : {"sccl compare v1 --step 0 --acc-check",
                              "sccl replay v1 --step 0 world.all_reduce.0.backward"}) {
    EXPECT_EQ(Shell(spoil + command).exit_status, 1) << command;
  }
}

// `sccl perf` under the probe, as the job.
std::string Record(const std::string& config, const std::string& arguments) {
  return absl::StrCat("set -e; echo '", config,
                      "' >probe.json; export SCCL_PROBE_CONFIG=probe.json; ", "sccl perf ",
                      arguments, " --ranks 3 -b 1200 -e 1200 -n 1 -w 0 -c 1 >/dev/null; ");
}

TEST(Replay, GivesEveryOperationsDumpedBits) {
  for (const std::string arguments :
       {"all_reduce -d bfloat16 -o mulsum", "reduce -r 2 -d int32 -o xor", "broadcast -r 1",
        "all_gather", "all_gatherv", "reduce_scatter -o avg", "reduce_scatterv", "scatter -r 1",
        "gather -r 2", "alltoall", "alltoallv", "alltoallvc"}) {
    const Outcome outcome = Shell(Record(R"({"task": "tensor"})", arguments) + R"(
        sccl compare output --acc-check >&2
        for file in $(ls -S output/step0/rank*/*/*output* | head -4); do
          name=${file##*/}; sccl replay output ${name%.output*}
        done)");
    EXPECT_EQ(outcome.exit_status, 0) << arguments << outcome.err;
    EXPECT_THAT(outcome.out, testing::ContainsRegex(" 0  identical +identical +pass")) << arguments;
    EXPECT_THAT(outcome.out, Not(HasSubstr(" differ"))) << arguments;
  }
}

TEST(Replay, TakesOtherAlgorithmsAndInputs) {
  const std::string replay = Version1() + "sccl replay v1 --step 0 world.all_reduce.0.backward ";
  EXPECT_THAT(Shell(replay + "--algorithm ring").out, HasSubstr("Replayed: ring"));
  EXPECT_THAT(Shell(replay + "--algorithm rign").err, HasSubstr("rign"));
  EXPECT_THAT(Shell(replay + "--deterministic strict").out, HasSubstr("deterministic strict"));
  EXPECT_THAT(Shell(replay + "$(printf ' --input %s' v1/step1/*/*/*all_reduce*input*)").out,
              testing::ContainsRegex("the given files(.|\n)* 1  - .*pass"));
  const Outcome generated = Shell(Version1() +
                                  R"(sed -i 's/,"data_name":"[^"]*"//g' v1/*/*/dump.json
               sccl replay v1 --step 0 world.all_reduce.0.backward)");
  EXPECT_EQ(generated.exit_status, 0) << generated.err;
  EXPECT_THAT(generated.out, HasSubstr("random inputs that fit the statistics"));
}

}  // namespace
}  // namespace sccl::cli
