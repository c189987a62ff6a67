// Drives a fuzz target without libFuzzer: every seed as it is, then a fixed series of mutations.
// Seeds are the files named by the arguments. The series is the same in every run, so a failure
// repeats under a debugger.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <random>
#include <sstream>
#include <string>
#include <vector>

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size);

namespace {

constexpr int kRuns = 20000;
constexpr size_t kMaxEditsPerRun = 4;
constexpr size_t kMaxSpan = 16;

class Mutator {
 public:
  explicit Mutator(const std::vector<std::string>& seeds) : seeds_(seeds) {}

  std::string Next() {
    std::string input = AnySeed();
    for (size_t edits = 1 + Below(kMaxEditsPerRun); edits > 0; --edits) Edit(input);
    return input;
  }

 private:
  size_t Below(size_t bound) { return random_() % bound; }
  const std::string& AnySeed() { return seeds_[Below(seeds_.size())]; }

  void Edit(std::string& input) {
    // Runs of these make extreme lengths and numbers, in binary and in text.
    constexpr std::array kExtremes = {'\0', '\x7f', '\x80', '\xff', '0', '9'};
    const size_t at = Below(input.size() + 1);
    const size_t span = 1 + Below(kMaxSpan);
    switch (Below(7)) {
      case 0:
        if (at < input.size()) input[at] = static_cast<char>(input[at] ^ (1 << Below(8)));
        break;
      case 1:
        input.replace(at, 1, 1, static_cast<char>(Below(256)));
        break;
      case 2:
        input.insert(at, 1, static_cast<char>(Below(256)));
        break;
      case 3:
        input.replace(at, span, span, kExtremes[Below(kExtremes.size())]);
        break;
      case 4:
        input.erase(at, span);
        break;
      case 5:
        input.resize(at);
        break;
      default: {
        const std::string& other = AnySeed();
        input.insert(at, other, Below(other.size() + 1), span);
      }
    }
  }

  const std::vector<std::string>& seeds_;
  std::mt19937_64 random_;
};

void Run(const std::string& input) {
  // An allocation of the exact size lets ASan see a read past the end.
  std::vector<uint8_t> bytes(input.begin(), input.end());
  if (bytes.empty()) bytes.reserve(1);  // libFuzzer never passes null.
  LLVMFuzzerTestOneInput(bytes.data(), bytes.size());
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string> paths(argv + 1, argv + argc);
  std::vector<std::string> seeds = {""};
  for (const std::string& path : paths) {
    const std::ifstream file(path, std::ios::binary);
    if (!file) {
      std::cerr << "cannot read the seed " << path << "\n";
      return EXIT_FAILURE;
    }
    std::ostringstream contents;
    contents << file.rdbuf();
    seeds.push_back(contents.str());
  }

  std::ranges::for_each(seeds, Run);
  Mutator mutator(seeds);
  for (int run = 0; run < kRuns; ++run) Run(mutator.Next());
  std::cout << "ran " << paths.size() << " seeds and " << kRuns << " mutations\n";
  return EXIT_SUCCESS;
}
