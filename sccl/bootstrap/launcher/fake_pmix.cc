// Stands in for libpmix.so.2. The job's state is files in the directory FAKE_PMIX, and a rank keeps
// a file "connected.RANK" there between PMIx_Init and PMIx_Finalize.

#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <string>

namespace {

// Offsets in PMIx's structures on 64-bit Linux, written without the declarations under test.
constexpr int kRankInProcess = 256;
constexpr int kDataInValue = 8;
constexpr int kValueInInfo = 520;

constexpr int kNotFound = -46;

std::string Path(const std::string& name) { return std::getenv("FAKE_PMIX") + ("/" + name); }
std::string Rank() { return std::getenv("OMPI_COMM_WORLD_RANK"); }

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the names are PMIx's.
extern "C" {

int PMIx_Init(char* self, void* /*info*/, size_t /*infos*/) {
  if (!std::ofstream(Path("connected." + Rank()))) return kNotFound;
  const uint32_t rank = std::stoi(Rank());
  std::memcpy(self, "job", 4);
  std::memcpy(self + kRankInProcess, &rank, sizeof(rank));
  return 0;
}

int PMIx_Finalize(void* /*info*/, size_t /*infos*/) {
  return unlink(Path("connected." + Rank()).c_str());
}

int PMIx_Put(uint8_t scope, const char* key, const char* value) {
  if (scope != 3 || value[0] != 3) return kNotFound;
  std::ofstream(Path("uncommitted")) << *reinterpret_cast<char* const*>(value + kDataInValue);
  std::ofstream(Path("key")) << "job." << Rank() << "." << key;
  return 0;
}

int PMIx_Commit() {
  std::string key;
  std::ifstream(Path("key")) >> key;
  return rename(Path("uncommitted").c_str(), Path(key).c_str());
}

int PMIx_Fence(void* /*processes*/, size_t /*count*/, const char* info, size_t /*infos*/) {
  if (std::strcmp(info, "pmix.collect") != 0 || info[kValueInInfo] != 1 ||
      info[kValueInInfo + kDataInValue] != 1) {
    return kNotFound;
  }
  static int fences = 0;
  const std::string arrivals = Path("fence." + std::to_string(fences++));
  const size_t ranks = std::stoi(std::getenv("OMPI_COMM_WORLD_SIZE"));
  std::ofstream(arrivals, std::ios::app) << 'x';
  while (std::filesystem::file_size(arrivals) < ranks) usleep(1000);
  return 0;
}

int PMIx_Get(const char* owner, const char* key, void* /*info*/, size_t /*infos*/, char** value) {
  std::ifstream file(Path(owner + ("." + std::to_string(owner[kRankInProcess]) + "." + key)));
  if (!file) return kNotFound;
  std::string text;
  std::getline(file, text);
  *value = static_cast<char*>(std::calloc(32, 1));
  **value = 3;
  *reinterpret_cast<char**>(*value + kDataInValue) = strdup(text.c_str());
  return 0;
}

const char* PMIx_Error_string(int /*status*/) { return "NOT-FOUND"; }

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
