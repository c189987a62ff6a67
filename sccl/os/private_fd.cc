#include "sccl/os/private_fd.h"

#include <pthread.h>
#include <unistd.h>

#include <mutex>
#include <set>

namespace sccl {
namespace {

struct Registry {
  std::mutex mutex;  // Held across fork.
  std::set<int> fds;
};

Registry& TheRegistry() {
  static auto* const registry = new Registry;
  return *registry;
}

// Their owners are threads that the child lacks, or state that it replaces, so none closes again.
void CloseInChild() {
  for (const int fd : std::exchange(TheRegistry().fds, {})) close(fd);
  TheRegistry().mutex.unlock();
}

[[maybe_unused]] const int kClosesOnFork = pthread_atfork(
    [] { TheRegistry().mutex.lock(); }, [] { TheRegistry().mutex.unlock(); }, CloseInChild);

}  // namespace

PrivateFd PrivateFd::Open(absl::FunctionRef<int()> open) {
  PrivateFd opened;
  const std::lock_guard lock(TheRegistry().mutex);
  opened.fd_ = Fd(open());
  if (opened.valid()) TheRegistry().fds.insert(opened.get());
  return opened;
}

PrivateFd::~PrivateFd() {
  if (!valid()) return;
  const std::lock_guard lock(TheRegistry().mutex);
  TheRegistry().fds.erase(get());
  fd_ = Fd();
}

}  // namespace sccl
