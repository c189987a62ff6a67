#include "sccl/os/process.h"

#include <pthread.h>

#include <atomic>
#include <cstdint>
#include <random>

namespace sccl {
namespace internal {
std::atomic<uint32_t> fork_depth{0};
}  // namespace internal

namespace {

[[maybe_unused]] const int kCountsForks =
    pthread_atfork(nullptr, nullptr, [] { internal::fork_depth.fetch_add(1); });

struct Token {
  uint64_t value = RandomWord();
};

}  // namespace

uint64_t RandomWord() {
  std::random_device source("getentropy");
  return std::uniform_int_distribution<uint64_t>()(source);
}

uint64_t ProcessToken() { return PerProcess<Token>().value; }

}  // namespace sccl
