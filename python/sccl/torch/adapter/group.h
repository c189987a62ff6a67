// The communicators behind one process group, and which of them a job goes to.
#pragma once

#include <ATen/record_function.h>

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <torch/csrc/distributed/c10d/Store.hpp>
#include <utility>
#include <vector>

#include "communicator.h"
#include "gpu.h"
#include "host_mail.h"
#include "host_queue.h"
#include "job.h"
#include "work.h"

namespace sccl_torch {

using StorePtr = c10::intrusive_ptr<c10d::Store>;

// Thread-safe. Close must come before the end.
class Group {
 public:
  // All ranks of `host` call this. They meet in `store` again when they first use GPUs.
  Group(std::unique_ptr<Communicator> host, StorePtr store, std::string name, milliseconds timeout)
      : name_(std::move(name)),
        timeout_(timeout),
        store_(std::move(store)),
        mail_(std::make_shared<HostMail>(host->Duplicate(Config(name_ + "/p2p", timeout)))),
        queue_(std::make_shared<HostQueue>(std::move(host))) {}

  const std::string& name() const { return name_; }
  milliseconds timeout() const { return timeout_; }
  const Communicator& host() const { return queue_->communicator(); }
  uint64_t collectives() const { return collectives_; }

  StorePtr store() const {
    const std::lock_guard lock(connecting_);
    TORCH_CHECK_WITH(DistBackendError, store_, "SCCL: the process group is closed");
    return store_;
  }

  // Returns null unless the job is `asynchronous`, as torch allows.
  WorkPtr Submit(Job job, bool asynchronous) {
    const bool is_message = c10d::isP2POp(job.type());
    if (!is_message) collectives_.fetch_add(1, std::memory_order_relaxed);
    if (!asynchronous) {
      RECORD_USER_SCOPE(job.title());
      job.device().is_cpu() ? queue_->Run(std::move(job)) : Connect(job.device()).Run(job);
      return nullptr;
    }
    const auto found = batches_.find(this);
    Batch* const batch = found != batches_.end() ? &found->second : nullptr;
    WorkPtr work;
    if (job.device().is_cpu()) {
      work = is_message ? mail_->Post(std::move(job)) : queue_->Start(std::move(job));
    } else if (Gpu& gpu = Connect(job.device()); is_message && batch != nullptr) {
      batch->gpu_messages.push_back(std::move(job));
      return nullptr;
    } else {
      RECORD_USER_SCOPE(job.title());
      work = gpu.Start({&job, 1})[0];
    }
    if (batch != nullptr) batch->works.push_back(work);
    return work;
  }

  // For a job with nothing left to do but what is on the current stream.
  WorkPtr Finished(const Job& job) {
    if (!job.device().is_cpu()) return Connect(job.device()).Finished(job);
    const auto work = c10::make_intrusive<HostWork>(host().rank(), job, nullptr);
    work->Complete(nullptr);
    return work;
  }

  // Between these, this thread's messages on a GPU are held back, to progress together.
  void OpenBatch() { batches_[this] = {}; }
  WorkPtr CloseBatch() {
    const auto batch = batches_.extract(this);
    TORCH_CHECK(batch, "SCCL: this thread has not started coalescing");
    auto& [works, messages] = batch.mapped();
    if (!messages.empty()) {
      std::ranges::move(gpu_.load()->Start(messages), std::back_inserter(works));
    }
    return c10::make_intrusive<BatchWork>(host().rank(), std::move(works));
  }

  // The first call waits for all ranks to make it.
  Gpu& Connect(c10::Device device) {
    if (gpu_.load() == nullptr) {
      TORCH_CHECK_VALUE(device.is_cuda(), "SCCL takes no tensor on ", device);
      const StorePtr meeting = store();
      const std::lock_guard lock(connecting_);
      if (owned_gpu_ == nullptr) {
        owned_gpu_ = std::make_unique<Gpu>(*meeting, host().rank(), host().size(), device,
                                           name_ + "/gpu", timeout_);
        gpu_ = owned_gpu_.get();
      }
    }
    Gpu& gpu = *gpu_.load();
    TORCH_CHECK_VALUE(device == gpu.device(), "SCCL: this rank of the process group uses ",
                      gpu.device(), ", but got a tensor on ", device);
    return gpu;
  }

  void DrainGpu() const {
    if (const Gpu* const gpu = gpu_) gpu->Drain();
  }

  void SetTimeout(milliseconds timeout) {
    timeout_ = timeout;
    for (Communicator* comm : communicators()) comm->SetTimeout(timeout);
  }

  scclResult_t AsyncError() const {
    for (const Communicator* comm : communicators()) {
      if (const scclResult_t error = comm->AsyncError(); error != scclSuccess) return error;
    }
    return scclSuccess;
  }

  void AbortMessages() { mail_->communicator().Abort(); }
  void Abort() {
    for (Communicator* comm : communicators()) comm->Abort();
  }

  void Close() {
    queue_->Close();
    mail_->Close();
    for (Communicator* comm : communicators()) comm->Destroy();
    StorePtr store;  // Its end may take the GIL.
    const std::lock_guard lock(connecting_);
    store.swap(store_);
  }

 private:
  struct Batch {
    std::vector<WorkPtr> works;
    std::vector<Job> gpu_messages;
  };

  std::vector<Communicator*> communicators() const {
    const Gpu* const gpu = gpu_;
    std::vector<Communicator*> all;
    if (gpu != nullptr) all = gpu->communicators();
    all.insert(all.end(), {&queue_->communicator(), &mail_->communicator()});
    return all;
  }

  static inline thread_local std::map<const Group*, Batch> batches_;

  const std::string name_;
  std::atomic<milliseconds> timeout_;
  std::atomic<uint64_t> collectives_ = 0;

  mutable std::mutex connecting_;  // Guards the next two.
  StorePtr store_;
  std::unique_ptr<Gpu> owned_gpu_;
  std::atomic<Gpu*> gpu_ = nullptr;

  const std::shared_ptr<HostMail> mail_;
  const std::shared_ptr<HostQueue> queue_;
};

}  // namespace sccl_torch
