// The precision probe.

#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "sccl/alg/registry.h"
#include "sccl/api/errors.h"
#include "sccl/api/handle.h"
#include "sccl/api/sccl.h"
#include "sccl/core/status.h"
#include "sccl/probe/control.h"
#include "sccl/probe/session.h"
#include "sccl/probe/timeline.h"
#include "sccl/probe/writer.h"

namespace sccl::api {
namespace {

using probe::Timeline;

constexpr size_t kMaxRegionBytes = 128;

absl::StatusOr<std::string> FrameworkName(const char* given) {
  if (given == nullptr) return "sccl";
  for (const char* name : {"sccl", "PyTorch", "MindSpore"}) {
    if (absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(given), name)) return name;
  }
  return BadArgument("framework", absl::CHexEscape(std::string_view(given).substr(0, 64)),
                     "PyTorch, MindSpore, sccl or null");
}

// A program may ask before it has created a communicator.
absl::Status LoadFromEnvironment() {
  if (probe::IsOn() || std::getenv("SCCL_PROBE_CONFIG") == nullptr) return absl::OkStatus();
  SCCL_ASSIGN_OR_RETURN(const Settings settings, LoadSettings(AlgorithmNames()));
  return probe::LoadAsSet(settings);
}

scclResult_t Ask(std::string_view where, int* selected,
                 absl::FunctionRef<bool(const ProbeConfig&)> selects) {
  return Report(where, nullptr, [&] {
    if (selected == nullptr) return NullArgument("selected");
    SCCL_RETURN_IF_ERROR(LoadFromEnvironment());
    const auto session = probe::CurrentSession();
    *selected = session && selects(session->config) ? 1 : 0;
    return absl::OkStatus();
  }());
}

absl::StatusOr<Timeline*> TimelineOf(scclComm_t comm) {
  if (comm == nullptr) return &Timeline::OfProcess();
  SCCL_ASSIGN_OR_RETURN(const auto communicator, comm->Observe());
  return communicator->wiring().watch.timeline;
}

// Changes the timeline of `comm`'s rank or, if that is null, all of them.
absl::Status Change(scclComm_t comm, absl::FunctionRef<void(Timeline&)> change) {
  SCCL_ASSIGN_OR_RETURN(Timeline* const timeline, TimelineOf(comm));
  comm != nullptr ? change(*timeline) : Timeline::ForEach(change);
  return absl::OkStatus();
}

absl::Status EndStep(scclComm_t comm, absl::FunctionRef<void(Timeline&)> move) {
  SCCL_RETURN_IF_ERROR(Change(comm, move));
  if (const auto session = probe::CurrentSession()) {
    session->config.async_dump ? probe::Writer::Get().Publish() : probe::Writer::Get().Flush();
  }
  return absl::OkStatus();
}

}  // namespace
}  // namespace sccl::api

namespace api = sccl::api;
namespace probe = sccl::probe;

scclResult_t scclProbeLoad(const char* path, const char* framework) {
  return api::Report(__func__, nullptr, [&] {
    if (path == nullptr) return api::NullArgument("path");
    SCCL_ASSIGN_OR_RETURN(const std::string name, api::FrameworkName(framework));
    return probe::Load(path, name);
  }());
}

scclResult_t scclProbeReset() {
  probe::Reset();
  return scclSuccess;
}

scclResult_t scclProbeGetConfig(const char** json) {
  return api::Report(__func__, nullptr, [&] {
    if (json == nullptr) return api::NullArgument("json");
    SCCL_RETURN_IF_ERROR(api::LoadFromEnvironment());
    const auto session = probe::CurrentSession();
    *json = session ? api::KeepText<probe::Session>(session->config.text) : nullptr;
    return absl::OkStatus();
  }());
}

scclResult_t scclProbeSelectsRank(int rank, int* selected) {
  return api::Ask(__func__, selected,
                  [rank](const auto& config) { return rank >= 0 && config.ranks.Selects(rank); });
}

scclResult_t scclProbeSelectsStep(int64_t step, int* selected) {
  return api::Ask(__func__, selected,
                  [step](const auto& config) { return step >= 0 && config.steps.Selects(step); });
}

scclResult_t scclProbeSelectsName(const char* name, int* selected) {
  if (name == nullptr) return api::ReportError(__func__, nullptr, api::NullArgument("name"));
  return api::Ask(__func__, selected,
                  [name](const auto& config) { return probe::SelectsName(config, name); });
}

scclResult_t scclProbeStep(scclComm_t comm) {
  const auto advance = [](probe::Timeline& timeline) { timeline.MoveTo(timeline.step() + 1); };
  return api::Report(__func__, comm, api::EndStep(comm, advance));
}

scclResult_t scclProbeSetStep(scclComm_t comm, int64_t step) {
  constexpr int64_t kLastStep = int64_t{1} << 53;  // Any reader of JSON holds it exactly.
  return api::Report(__func__, comm, [&] {
    SCCL_ASSIGN_OR_RETURN(const probe::Timeline* const own, api::TimelineOf(comm));
    if (step < own->step() || step > kLastStep) {
      return api::BadArgument("step", step,
                              absl::StrCat("the current one, ", own->step(), ", to 2^53"));
    }
    return api::EndStep(comm, [step](probe::Timeline& timeline) { timeline.MoveTo(step); });
  }());
}

scclResult_t scclProbeGetStep(scclComm_t comm, int64_t* step) {
  return api::Report(__func__, comm, [&] {
    if (step == nullptr) return api::NullArgument("step");
    SCCL_ASSIGN_OR_RETURN(const probe::Timeline* const timeline, api::TimelineOf(comm));
    *step = timeline->step();
    return absl::OkStatus();
  }());
}

scclResult_t scclProbeSetDirection(scclComm_t comm, scclDirection_t direction) {
  return api::Report(__func__, comm, [&] {
    if (direction != scclForward && direction != scclBackward) {
      return api::BadArgument("direction", static_cast<int>(direction), "an scclDirection_t");
    }
    return api::Change(comm, [direction](probe::Timeline& timeline) {
      timeline.SetDirection(direction == scclBackward);
    });
  }());
}

scclResult_t scclProbeRegionBegin(scclComm_t comm, const char* name) {
  return api::Report(__func__, comm, [&] {
    if (name == nullptr) return api::NullArgument("name");
    const size_t bytes = strnlen(name, api::kMaxRegionBytes + 1);
    if (bytes == 0 || bytes > api::kMaxRegionBytes) {
      return api::BadArgument("name", bytes == 0 ? "empty" : "too long",
                              absl::StrCat("1 to ", api::kMaxRegionBytes, " bytes"));
    }
    SCCL_ASSIGN_OR_RETURN(const probe::Timeline* const own, api::TimelineOf(comm));
    if (own->depth() >= probe::Timeline::kMaxDepth) {
      return absl::FailedPreconditionError(
          absl::StrCat(own->depth(), " regions are open already; end each one that you begin"));
    }
    return api::Change(comm, [name](probe::Timeline& timeline) { timeline.BeginRegion(name); });
  }());
}

scclResult_t scclProbeRegionEnd(scclComm_t comm) {
  return api::Report(__func__, comm, [&] {
    SCCL_ASSIGN_OR_RETURN(const probe::Timeline* const own, api::TimelineOf(comm));
    if (own->depth() == 0) return absl::FailedPreconditionError("no region is open");
    return api::Change(comm, [](probe::Timeline& timeline) { timeline.EndRegion(); });
  }());
}

scclResult_t scclProbeFlush() {
  probe::Writer::Get().Flush();
  return scclSuccess;
}
