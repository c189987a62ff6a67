#include "sccl/bootstrap/launcher/pmix.h"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <future>

#include "absl/strings/str_cat.h"
#include "sccl/bootstrap/launcher/conversation.h"
#include "sccl/bootstrap/launcher/pmix_library.h"
#include "sccl/bootstrap/launcher/program_mpi.h"
#include "sccl/core/status.h"
#include "sccl/debug/log.h"
#include "sccl/os/process.h"
#include "sccl/os/thread.h"

namespace sccl {
namespace {

struct Session {
  std::atomic<bool> busy = false;  // Whoever sets it may use the rest.
  pmix::Library library{};
  std::optional<pmix::Process> self;  // Set once PMIx is initialised.
  int next = 0;
};

// mpirun fails a job in which a rank ends without this, as it should if the rank is in a fence. It
// cannot be done sooner: fences may hang once a rank has left the server and come back.
void TakeLeave() {
  auto& session = PerProcess<Session>();
  if (!session.busy.exchange(true) && session.self) session.library.finalize(nullptr, 0);
}

absl::StatusOr<std::string> Exchange(Session& session, std::string text) {
  const pmix::Library& pmix = session.library;
  const auto check = [&](const char* call, int status) {
    if (status == pmix::kSuccess) return absl::OkStatus();
    return absl::UnavailableError(
        absl::StrCat(call, " failed with ", pmix.error_string(status), "; ", kMeetElsewhere));
  };
  if (!session.self) {
    pmix::Process self{};
    SCCL_RETURN_IF_ERROR(check("PMIx_Init", pmix.init(&self, nullptr, 0)));
    session.self = self;
    std::atexit(TakeLeave);
    if (self.rank == 0 && FindProgramMpi() == ProgramMpi::kNotStarted) {
      SCCL_WARN(
          "SCCL has started PMIx before MPI_Init, which then fails in some versions of Open MPI: "
          "call MPI_Init first, or %s",
          kMeetElsewhere);
    }
  }
  const std::string key = absl::StrCat("sccl.", session.next++);
  if (session.self->rank == 0) {
    pmix::Value value{.type = pmix::kStringType, .string = text.data()};
    SCCL_RETURN_IF_ERROR(check("PMIx_Put", pmix.put(pmix::kGlobalScope, key.c_str(), &value)));
    SCCL_RETURN_IF_ERROR(check("PMIx_Commit", pmix.commit()));
  }
  const pmix::Info collect{{"pmix.collect"}, 0, {.type = pmix::kBoolType, .flag = true}};
  SCCL_RETURN_IF_ERROR(check("PMIx_Fence", pmix.fence(nullptr, 0, &collect, 1)));
  if (session.self->rank == 0) return text;

  const pmix::Process first{session.self->job, 0};
  pmix::Value* value = nullptr;
  SCCL_RETURN_IF_ERROR(check("PMIx_Get", pmix.get(&first, key.c_str(), nullptr, 0, &value)));
  const std::unique_ptr<void, void (*)(void*)> value_owner(value, std::free);
  if (value->type != pmix::kStringType) {
    return absl::UnavailableError("PMIx_Get gave a value that rank 0 did not put");
  }
  const std::unique_ptr<char, void (*)(void*)> string(value->string, std::free);
  return std::string(absl::NullSafeStringView(string.get()));
}

class Pmix final : public Noticeboard {
 public:
  explicit Pmix(pmix::Library library) : library_(library) {}

  // PMIx's calls cannot be cancelled, so a thread makes them, and an interruption leaves it behind.
  absl::StatusOr<std::string> Share(const std::string& text,
                                    const Interruption& interruption) override {
    auto& session = PerProcess<Session>();
    if (session.busy.exchange(true)) {
      return absl::FailedPreconditionError(absl::StrCat(
          "an earlier exchange with the launcher's PMIx server has not ended; ", kMeetElsewhere));
    }
    session.library = library_;
    const auto promise = std::make_shared<std::promise<absl::StatusOr<std::string>>>();
    auto posted = promise->get_future();
    absl::StatusOr<std::thread> thread = StartThread("sccl-pmix", [=, &session] {
      absl::StatusOr<std::string> result = Exchange(session, text);
      session.busy = false;
      promise->set_value(std::move(result));
    });
    if (!thread.ok()) {
      session.busy = false;
      return thread.status();
    }
    while (posted.wait_for(std::chrono::milliseconds(kPollMilliseconds)) !=
           std::future_status::ready) {
      absl::Status status =
          CheckInterruption(interruption, "all ranks to reach the launcher's PMIx server");
      if (status.ok()) continue;
      thread->detach();
      return status;
    }
    thread->join();
    return posted.get();
  }

 private:
  const pmix::Library library_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Noticeboard>> OpenPmix() {
  SCCL_ASSIGN_OR_RETURN(const pmix::Library library, pmix::Load());
  return std::make_unique<Pmix>(library);
}

}  // namespace sccl
