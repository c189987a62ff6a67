#include "sccl/api/creation_order.h"

#include <chrono>
#include <future>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

#include "sccl/alg/registry.h"
#include "sccl/api/errors.h"
#include "sccl/api/group.h"
#include "sccl/api/handle.h"
#include "sccl/core/status.h"

namespace sccl::api {
namespace {

constexpr size_t kMaxNameBytes = 128;

// A place in the line of the creations that have one key. It is given up on destruction.
class Turn {
 public:
  explicit Turn(const std::string& key) {
    if (key.empty()) return;
    auto& lines = PerProcess<Lines>();
    const std::lock_guard lock(lines.mutex);
    std::erase_if(lines.last,
                  [](const auto& line) { return line.second.wait_for(Time::zero()) == kReady; });
    before_ = std::exchange(lines.last[key], over_.get_future());
  }

  absl::Status Await(const std::function<absl::Status()>& interruption) const {
    while (before_.valid() && before_.wait_for(Time(20)) != kReady) {
      SCCL_RETURN_IF_ERROR(interruption());
    }
    return absl::OkStatus();
  }

 private:
  using Time = std::chrono::milliseconds;
  static constexpr auto kReady = std::future_status::ready;

  struct Lines {
    std::mutex mutex;
    std::map<std::string, std::future<void>> last;
  };

  std::future<void> before_;
  std::promise<void> over_;  // Its destruction makes its future ready.
};

}  // namespace

absl::StatusOr<Blueprint> ReadConfig(const scclConfig_t* config, const Communicator* parent) {
  Blueprint blueprint;
  if (config == nullptr) {
    blueprint.settings = parent != nullptr ? parent->settings() : LoadSettings(AlgorithmNames());
    blueprint.blocking = parent == nullptr || parent->blueprint().blocking;
    return blueprint;
  }
  if (config->magic != SCCL_CONFIG_MAGIC || config->size != sizeof(scclConfig_t)) {
    return BadArgument("config", "not initialised", "one that starts from SCCL_CONFIG_INITIALIZER");
  }
  if (config->blocking != SCCL_CONFIG_UNDEF_INT && config->blocking != 0 && config->blocking != 1) {
    return BadArgument("config->blocking", config->blocking, "0 or 1");
  }
  blueprint.blocking = config->blocking != 0;
  if (config->commName != nullptr) blueprint.name = config->commName;
  if (blueprint.name.size() > kMaxNameBytes) {
    return BadArgument("config->commName", "too long",
                       absl::StrCat("at most ", kMaxNameBytes, " bytes"));
  }
  std::vector<std::string> overrides;
  for (const char* const* item = config->settings; item != nullptr && *item != nullptr; ++item) {
    overrides.emplace_back(*item);
  }
  blueprint.settings = LoadSettings(AlgorithmNames(), overrides);
  return blueprint;
}

absl::Status StartCreation(Blueprint blueprint, Order order, scclComm_t* result,
                           bool& in_progress) {
  const bool blocking = blueprint.blocking;
  const bool hidden = order.left_out_of != nullptr;
  scclComm::Creator creator =
      [blueprint = std::move(blueprint), make = std::move(order.make),
       turn = std::make_shared<Turn>(order.key)](std::function<absl::Status()> interruption)
      -> absl::StatusOr<std::shared_ptr<Communicator>> {
    SCCL_RETURN_IF_ERROR(turn->Await(interruption));
    Blueprint interruptible = blueprint;
    interruptible.interruption = std::move(interruption);
    return make(std::move(interruptible));
  };
  scclComm_t handle = scclComm::New();
  if (blocking && !InGroup()) {
    handle->Create(creator);
    absl::Status status = handle->AwaitCreation();
    if (hidden || !status.ok()) std::exchange(handle, nullptr)->Destroy().IgnoreError();
    *result = handle;
    return status;
  }
  *result = hidden ? nullptr : handle;
  handle->CreateInBackground(std::move(creator));
  if (InGroup()) open_group->AddCreation({handle, blocking, hidden});
  if (hidden && !blocking) order.left_out_of->Adopt(handle);
  in_progress = !blocking && !hidden;
  return absl::OkStatus();
}

scclResult_t CreateFromParent(std::string_view where, scclComm_t comm,
                              const absl::StatusOr<std::shared_ptr<Communicator>>& parent,
                              scclComm_t* newcomm, const scclConfig_t* config, ChildPlan plan) {
  bool in_progress = false;
  const absl::Status status = [&] {
    if (newcomm != nullptr) *newcomm = nullptr;
    SCCL_RETURN_IF_ERROR(parent.status());
    if (newcomm == nullptr) return NullArgument("newcomm");
    SCCL_ASSIGN_OR_RETURN(Blueprint blueprint, ReadConfig(config, parent->get()));
    SCCL_ASSIGN_OR_RETURN(Order order, plan(*parent));
    return order.make ? StartCreation(std::move(blueprint), std::move(order), newcomm, in_progress)
                      : absl::OkStatus();
  }();
  if (!status.ok()) return ReportCallError(where, comm, status);
  return in_progress ? scclInProgress : scclSuccess;
}

}  // namespace sccl::api
