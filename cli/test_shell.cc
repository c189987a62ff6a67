#include "cli/test_shell.h"

#include <sys/wait.h>

#include <cstdlib>
#include <fstream>
#include <iterator>

#include "gtest/gtest.h"

namespace sccl::cli {
namespace {

constexpr char kPrelude[] = R"sh(
  await() { for _ in {1..1000}; do "$@" && return; sleep 0.01; done; return 1; }
  export -f await
  export PATH="$PWD/cli:$PATH"
  exec </dev/null >"$0.out" 2>"$0.err"
  cd "$(mktemp -d "$0.XXXXXX")"
)sh";

std::string Read(const std::string& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

}  // namespace

Outcome Shell(const std::string& script) {
  const std::string path = testing::TempDir() + "script";
  std::ofstream(path) << kPrelude << script << '\n';
  // NOLINTNEXTLINE(bugprone-command-processor): these tests are shell scripts.
  const int status = std::system(("bash '" + path + "'").c_str());
  return {WEXITSTATUS(status), Read(path + ".out"), Read(path + ".err")};
}

}  // namespace sccl::cli
