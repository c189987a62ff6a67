// The diagnosis on request, task records, and operations that users build.

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "absl/time/clock.h"
#include "sccl/api/errors.h"
#include "sccl/api/group.h"
#include "sccl/api/handle.h"
#include "sccl/api/sccl.h"
#include "sccl/core/status.h"
#include "sccl/dfx/report.h"
#include "sccl/os/clock.h"

namespace sccl::api {
namespace {

absl::StatusOr<std::string> DiagnosisOf(scclComm_t comm, scclFormat_t format) {
  if (format != scclFormatText && format != scclFormatJson)
    return BadArgument("format", static_cast<int>(format), "scclFormatText or scclFormatJson");
  SCCL_ASSIGN_OR_RETURN(const std::shared_ptr<Communicator> communicator, comm->Observe());
  const Board& board = communicator->board();
  const absl::Duration deadline = Uptime() + absl::Seconds(1);
  while (!board.failed() && !board.Survey() && Uptime() < deadline)
    absl::SleepFor(absl::Milliseconds(1));
  Dossier dossier = communicator->wiring().guardianship->ward().CompileDossier();
  dossier.AlignClocks();
  return format == scclFormatJson ? ReportAsJson(dossier)
                                  : absl::StrCat(dossier.name, ": ", dossier.Diagnose().text);
}

absl::StatusOr<std::vector<Task>> TasksOf(scclComm_t comm, scclTaskStream_t stream) {
  if (comm == nullptr) return NullArgument("comm");
  if (static_cast<size_t>(stream) >= kTaskStreamNames.size()) {
    return BadArgument("stream", static_cast<int>(stream),
                       "scclTasksCollective or scclTasksPairwise");
  }
  SCCL_ASSIGN_OR_RETURN(const std::shared_ptr<Communicator> communicator, comm->Observe());
  return communicator->wiring().recorder->Read(static_cast<TaskStream>(stream));
}

scclTaskInfo_t InfoOf(const Task& task) {
  return {static_cast<scclTaskKind_t>(task.kind),
          static_cast<scclLinkType_t>(task.link),
          static_cast<scclTaskState_t>(task.state),
          task.peer,
          task.source,
          task.destination,
          task.bytes,
          task.call_number,
          task.times.began,
          task.times.ended,
          KeepText<Task>(task.Describe()),
          KeepText<scclTaskInfo_t>(task.Abbreviate())};
}

// Runs `act` on the communicator's custom operation.
template <class Act>
scclResult_t WithCustom(std::string_view where, scclComm_t comm, Act act) {
  const Use use(comm);
  return Report(where, comm, [&]() -> absl::Status {
    SCCL_RETURN_IF_ERROR(use.status());
    Communicator& communicator = comm->communicator();
    SCCL_RETURN_IF_ERROR(communicator.CheckOpen());
    if (!communicator.on_host() || InGroup() || !communicator.turnstile().idle()) {
      return absl::FailedPreconditionError(
          "an operation of your own needs a host communicator, no open group, and no calls pending "
          "on a stream");
    }
    return act(communicator.custom());
  }());
}

absl::Status CheckPeer(scclComm_t comm, int peer) {
  const int ranks = comm->communicator().position().size;
  return peer >= -1 && peer < ranks ? absl::OkStatus()
                                    : BadArgument("peer", peer, absl::StrCat("-1 to ", ranks - 1));
}

}  // namespace
}  // namespace sccl::api

namespace api = sccl::api;
using sccl::host::CustomOperation;

scclResult_t scclCommGetDiagnosis(scclComm_t comm, scclFormat_t format, const char** text) {
  return api::Report(__func__, comm, [&] {
    if (comm == nullptr || text == nullptr)
      return api::NullArgument(comm == nullptr ? "comm" : "text");
    SCCL_ASSIGN_OR_RETURN(std::string diagnosis, api::DiagnosisOf(comm, format));
    *text = api::KeepText<sccl::Diagnosis>(std::move(diagnosis));
    return absl::OkStatus();
  }());
}

scclResult_t scclCommGetTaskRange(scclComm_t comm, scclTaskStream_t stream, uint64_t* first,
                                  uint64_t* end) {
  return api::Report(__func__, comm, [&] {
    if (first == nullptr || end == nullptr)
      return api::NullArgument(first == nullptr ? "first" : "end");
    SCCL_ASSIGN_OR_RETURN(const std::vector<sccl::Task> tasks, api::TasksOf(comm, stream));
    *first = *end = tasks.empty() ? 0 : tasks.back().id + 1;
    for (auto task = tasks.rbegin(); task != tasks.rend() && task->id + 1 == *first; ++task) {
      --*first;
    }
    return absl::OkStatus();
  }());
}

scclResult_t scclCommGetTask(scclComm_t comm, scclTaskStream_t stream, uint64_t task,
                             scclTaskInfo_t* info) {
  return api::Report(__func__, comm, [&] {
    if (info == nullptr) return api::NullArgument("info");
    SCCL_ASSIGN_OR_RETURN(const std::vector<sccl::Task> tasks, api::TasksOf(comm, stream));
    const auto found = std::ranges::find(tasks, task, &sccl::Task::id);
    if (found == tasks.end())
      return api::BadArgument("task", task, "one that is on record (see scclCommGetTaskRange)");
    *info = api::InfoOf(*found);
    return absl::OkStatus();
  }());
}

scclResult_t scclOperationBegin(const char* name, size_t count, scclDataType_t datatype,
                                scclComm_t comm) {
  return api::WithCustom(__func__, comm, [&](CustomOperation& operation) {
    if (name == nullptr) return api::NullArgument("name");
    if (!sccl::IsDataType(datatype))
      return api::BadArgument("datatype", static_cast<int>(datatype), "an scclDataType_t");
    return operation.Begin(
        sccl::CallRecord::Custom(name, count, static_cast<sccl::DataType>(datatype)));
  });
}

scclResult_t scclOperationAddTask(scclTaskKind_t kind, int peer, const void* source,
                                  void* destination, size_t bytes, scclComm_t comm) {
  return api::WithCustom(__func__, comm, [&](CustomOperation& operation) {
    if (static_cast<size_t>(kind) >= sccl::kTaskKindNames.size())
      return api::BadArgument("kind", static_cast<int>(kind), "an scclTaskKind_t");
    SCCL_RETURN_IF_ERROR(api::CheckPeer(comm, peer));
    return operation.AddTask(static_cast<sccl::TaskKind>(kind), peer, source, destination, bytes);
  });
}

scclResult_t scclOperationWait(int peer, int (*ready)(void* userData), void* userData,
                               scclComm_t comm) {
  return api::WithCustom(__func__, comm, [&](CustomOperation& operation) {
    if (ready == nullptr) return api::NullArgument("ready");
    SCCL_RETURN_IF_ERROR(api::CheckPeer(comm, peer));
    return operation.Wait(peer, [&] { return ready(userData) != 0; });
  });
}

scclResult_t scclOperationEnd(scclComm_t comm) {
  return api::WithCustom(__func__, comm,
                         [](CustomOperation& operation) { return operation.End(); });
}
