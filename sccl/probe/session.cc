#include "sccl/probe/session.h"

#include <mutex>
#include <utility>

#include "sccl/os/process.h"

namespace sccl::probe {
namespace {

struct Guard {
  std::mutex mutex;
};

// Never destroyed, since calls may be made while the process exits.
std::shared_ptr<const Session>& Slot() {
  static auto* const session = new std::shared_ptr<const Session>;
  return *session;
}

}  // namespace

std::shared_ptr<const Session> CurrentSession() {
  const std::lock_guard lock(PerProcess<Guard>().mutex);
  return Slot();
}

std::shared_ptr<const Session> ReplaceSession(std::shared_ptr<const Session> session) {
  const std::lock_guard lock(PerProcess<Guard>().mutex);
  internal::is_on = session != nullptr;
  return std::exchange(Slot(), std::move(session));
}

}  // namespace sccl::probe
