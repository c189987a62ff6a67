#include "sccl/comm/gpu_submit.h"

#include <algorithm>
#include <list>
#include <optional>
#include <utility>

#include "sccl/comm/communicator.h"
#include "sccl/comm/gpu_probing.h"
#include "sccl/comm/probing.h"
#include "sccl/core/status.h"

namespace sccl {
namespace {

// One communicator's requests in the hands of the host engine, on a copy of their buffers.
class HostRun {
 public:
  HostRun(std::vector<Request> requests, const gpu::Mirror& mirror, std::byte* base,
          Activities& activities)
      : requests_(std::move(requests)),
        communicator_(*requests_[0].communicator),
        mirror_(mirror),
        leave_(communicator_.wiring().gpu->watcher()) {
    communicator_.ResumeOnHost();
    for (Request& request : requests_) {
      request.call = mirror.Reflect(request.call, base);
      enlisted_ &= communicator_.Enlist(request, activities).ok();
    }
  }

  // Follows the driving of the activities.
  void End(const absl::Status& driven) const {
    const absl::Status status = driven.ok() && enlisted_ ? driven : communicator_.board().failure();
    for (const Request& request : requests_) EndProbedTransfer(request, status);
    if (status.ok()) return;
    for (const Request& request : requests_) mirror_.Spoil(request.call);
  }

 private:
  std::vector<Request> requests_;
  Communicator& communicator_;
  const gpu::Mirror& mirror_;
  gpu::Watcher::Leave leave_;
  bool enlisted_ = true;
};

std::vector<Request> CopiesOf(std::span<Request* const> requests) {
  std::vector<Request> copies;
  for (const Request* request : requests) copies.push_back(*request);
  return copies;
}

}  // namespace

absl::Status GpuGroup::Admit(std::span<Request> requests) {
  for (Request& request : requests) {
    Communicator* const communicator = request.communicator;
    if (communicator->on_host()) continue;
    SCCL_ASSIGN_OR_RETURN(const gpu::Target target,
                          communicator->wiring().gpu->Admit(request.stream, request.engine));
    const auto last =
        std::ranges::find(batches_.rbegin(), batches_.rend(), communicator, &Batch::communicator);
    const bool known = last != batches_.rend();
    Batch& batch = known && last->engine == request.engine
                       ? *last
                       : batches_.emplace_back(
                             Batch{communicator, request.engine, known ? last->wave + 1 : 0});
    if (std::ranges::count(batch.targets, target) == 0) batch.targets.push_back(target);
    if (target.capture != batch.targets[0].capture) {
      return absl::InvalidArgumentError(
          "a communicator's streams in a group must all be in one capture, or in none");
    }
    batch.requests.push_back(&request);
    gpu::Work& work = batch.works.emplace_back(request.work());
    work.registered = communicator->registrations().Covers(work.input.data(), work.input.size());
  }
  return absl::OkStatus();
}

absl::Status GpuGroup::Start() {
  // Communicators may share a stream, so all ranks take them in one order.
  if (batches_.size() > 1) {
    std::ranges::stable_sort(batches_, {}, [](const Batch& batch) {
      return std::pair(batch.wave, batch.communicator->wiring().id);
    });
  }
  absl::Status result;
  std::vector<const Batch*> here;
  for (const Batch& batch : batches_) {
    for (Request* request : batch.requests) {
      batch.communicator->Accept(*request, batch.targets[0].capture != 0);
    }
    if (batch.engine == Expansion::kHost) {
      here.push_back(&batch);
    } else {
      result.Update(Queue(batch));
    }
    if (!here.empty() && (&batch == &batches_.back() || (&batch + 1)->wave != batch.wave)) {
      result.Update(RunHere(std::exchange(here, {})));
    }
  }
  return result;
}

absl::Status GpuGroup::Queue(const Batch& batch) {
  gpu::Engine& engine = *batch.communicator->wiring().gpu;
  if (batch.engine != Expansion::kProxy) {
    return QueueProbed(batch.requests, batch.works, batch.targets, [&](auto works) {
      return batch.engine == Expansion::kKernel ? engine.QueueKernels(works, batch.targets)
                                                : engine.QueueCopies(works, batch.targets);
    });
  }
  const auto body = [requests = CopiesOf(batch.requests)](const gpu::Mirror& mirror,
                                                          std::byte* base) {
    Activities activities;
    const HostRun run(requests, mirror, base, activities);
    run.End(host::Drive(activities));
  };
  return engine.QueueForProxy(gpu::Mirror(batch.works, batch.communicator->position()), body,
                              batch.targets);
}

absl::Status GpuGroup::RunHere(std::span<const Batch* const> batches) {
  struct Fetched {
    const Batch& batch;
    gpu::Mirror mirror;
    std::optional<HostRun> run = std::nullopt;
  };
  absl::Status result;
  Activities activities;
  std::list<Fetched> all;
  for (const Batch* batch : batches) {
    Fetched& one =
        all.emplace_back(*batch, gpu::Mirror(batch->works, batch->communicator->position()));
    const auto base = batch->communicator->wiring().gpu->Fetch(one.mirror, batch->targets);
    result.Update(base.status());
    if (base.ok()) one.run.emplace(CopiesOf(batch->requests), one.mirror, *base, activities);
  }
  const absl::Status driven = host::Drive(activities);
  for (const auto& [batch, mirror, run] : all) {
    if (!run) continue;
    run->End(driven);
    result.Update(batch.communicator->board().failure());
    result.Update(batch.communicator->wiring().gpu->Deliver(mirror, batch.targets));
  }
  return result;
}

}  // namespace sccl
