#include "sccl/probe/control.h"

#include <cstdlib>
#include <memory>
#include <mutex>
#include <utility>

#include "absl/strings/str_cat.h"
#include "sccl/core/status.h"
#include "sccl/debug/log.h"
#include "sccl/os/process.h"
#include "sccl/probe/session.h"
#include "sccl/probe/timeline.h"
#include "sccl/probe/writer.h"

namespace sccl::probe {
namespace {

struct Control {
  std::mutex mutex;
  bool by_program = false;
  std::string as_set;  // The path that a setting gave last.
};

void WarnOfUnmatched(const Session& session) {
  if (!Timeline::AnyCalls()) return;  // As in a launcher, or a data loader's worker.
  for (const std::string& item : session.config.UnmatchedFilters()) {
    SCCL_WARN("probe: %s matched no name", item);
  }
}

void Retire(const std::shared_ptr<const Session>& session) {
  if (session) WarnOfUnmatched(*session);
  Timeline::RestartAll();
  Writer::Get().Flush(/*forget=*/true);
}

void AtExit() {
  Timeline::ForEach([](Timeline& timeline) {
    while (timeline.EndRegion()) {
    }
  });
  Writer::Get().Flush();
  if (const auto session = CurrentSession()) WarnOfUnmatched(*session);
}

absl::Status Replace(const std::string& path, const std::string& framework) {
  SCCL_ASSIGN_OR_RETURN(ProbeConfig config, LoadProbeConfig(path));
  for (const std::string& warning : config.warnings) SCCL_WARN("probe: %s", warning);
  [[maybe_unused]] static const int kRegistered = std::atexit(AtExit);
  if (const auto before = ReplaceSession(nullptr)) {
    SCCL_WARN("probe: %s replaces an earlier configuration, and steps start again at 0", path);
    Retire(before);
  }
  ReplaceSession(std::make_shared<Session>(std::move(config), framework));
  return absl::OkStatus();
}

}  // namespace

absl::Status Load(const std::string& path, const std::string& framework) {
  auto& control = PerProcess<Control>();
  const std::lock_guard lock(control.mutex);
  SCCL_RETURN_IF_ERROR(Replace(path, framework));
  control.by_program = true;
  return absl::OkStatus();
}

absl::Status LoadAsSet(const Settings& settings) {
  const std::string& path = settings.probe_config;
  if (path.empty()) return absl::OkStatus();
  auto& control = PerProcess<Control>();
  const std::lock_guard lock(control.mutex);
  if (control.by_program || control.as_set == path) return absl::OkStatus();
  if (const absl::Status status = Replace(path, "sccl"); !status.ok()) {
    return absl::InvalidArgumentError(absl::StrCat("SCCL_PROBE_CONFIG: ", status.message()));
  }
  control.as_set = path;
  return absl::OkStatus();
}

void Reset() {
  auto& control = PerProcess<Control>();
  const std::lock_guard lock(control.mutex);
  control.by_program = true;
  Retire(ReplaceSession(nullptr));
}

}  // namespace sccl::probe
