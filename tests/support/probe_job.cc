#include "tests/support/probe_job.h"

#include <unistd.h>

#include <fstream>
#include <sstream>

#include "absl/strings/str_cat.h"

namespace sccl::test {

std::string ReadFile(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

Bench::Bench(Rank& rank, int device) : self(rank), device(device) {
  if (device != SCCL_HOST) gpu_stream.emplace();
}

void Bench::Finish() const {
  if (gpu_stream) {
    EXPECT_SCCL(gpu_stream->Finish(self.comm));
  }
  self.Meet();
}

void Bench::RunOn(std::span<std::byte> bytes, const Calls& calls) const {
  void* memory = nullptr;
  ASSERT_SCCL(scclMemAlloc(&memory, bytes.size(), device));
  CopyBytes(device, memory, bytes.data(), bytes.size());
  self.Meet();
  calls(static_cast<std::byte*>(memory));
  Finish();
  CopyBytes(device, bytes.data(), memory, bytes.size());
  EXPECT_SCCL(scclMemFree(memory));
}

ProbeTest::ProbeTest() : root_(absl::StrCat(testing::TempDir(), "/probe", getpid())) {}

std::string ProbeTest::Configure(const std::string& keys) const {
  std::filesystem::remove_all(root_);
  std::filesystem::create_directories(root_);
  const std::string path = root_ / "probe.json";
  std::ofstream(path) << R"({"dump_path": )" << root_ / "dump" << ", " << keys << "}";
  return path;
}

void ProbeTest::Run(const Arena& arena, int ranks, const std::string& keys,
                    const std::function<void(Bench&)>& body) const {
  SCOPED_TRACE(keys);
  Job job{ranks, arena.as, arena.settings};
  job.settings.push_back("SCCL_PROBE_CONFIG=" + Configure(keys));
  const auto on_rank = [&](Rank& self) {
    Bench bench(self, arena.device);
    body(bench);
    bench.Finish();
  };
  if (arena.device != SCCL_HOST) return RunOnGpu(job, on_rank);
  InNewProcess([&] { job.Run(on_rank); });
}

std::filesystem::path ProbeTest::Folder(int step, int rank) const {
  return root_ / absl::StrCat("dump/step", step, "/rank", rank);
}

Json ProbeTest::Entries(int step, int rank) const {
  const std::filesystem::path path = Folder(step, rank) / "dump.json";
  if (!exists(path)) return nullptr;
  const Json dump = Json::parse(ReadFile(path));
  EXPECT_EQ(dump.at("version"), 1);
  EXPECT_EQ(dump.at("step"), step);
  EXPECT_EQ(dump.at("rank"), rank);
  return dump.at("data");
}

std::vector<std::string> ProbeTest::Names(int step, int rank) const {
  std::vector<std::string> names;
  const Json entries = Entries(step, rank);
  for (const auto& entry : entries.items()) names.push_back(entry.key());
  return names;
}

std::string ProbeTest::Saved(int step, int rank, const Json& buffer) const {
  const std::string file =
      ReadFile(Folder(step, rank) / "dump_tensor_data" / buffer.at("data_name").get<std::string>());
  EXPECT_THAT(file, testing::StartsWith("\x93NUMPY"));
  return file.substr(10 + static_cast<uint8_t>(file.at(8)));
}

}  // namespace sccl::test
