// The rest of c10d::Backend: a process group's life.
#pragma once

#include <torch/csrc/utils/pybind.h>

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <torch/csrc/distributed/c10d/PrefixStore.hpp>
#include <utility>
#include <vector>

#include "allocator.h"
#include "collectives.h"

namespace sccl_torch {

class ProcessGroupSccl final : public Collectives {
 public:
  using Ptr = c10::intrusive_ptr<ProcessGroupSccl>;
  using OptionsPtr = c10::intrusive_ptr<Options>;

  // A type of its own, so that the module can give it the copying that some versions of torch need.
  struct ScclOptions : Options {
    explicit ScclOptions(milliseconds timeout) : Options("sccl", timeout) {}
  };

  // All `size` ranks call this, with the same store.
  static Ptr Join(const StorePtr& store, int rank, int size, const std::string& name,
                  milliseconds timeout) {
    auto host = Communicator::Join(*store, rank, size, SCCL_HOST, Config(name, timeout));
    return c10::make_intrusive<ProcessGroupSccl>(std::move(host), store, name, timeout);
  }

  ProcessGroupSccl(std::unique_ptr<Communicator> host, const StorePtr& store,
                   const std::string& name, milliseconds timeout)
      : Collectives(std::make_unique<Group>(std::move(host), store, name, timeout)) {
    init();
  }

  ~ProcessGroupSccl() override {
    // A process that ends, perhaps by an exception, must not wait for peers that wait for it.
    if (Py_IsInitialized() == 0) {
      std::ignore = group_.release();
      return;
    }
    std::optional<pybind11::gil_scoped_release> released;
    if (PyGILState_Check() != 0) released.emplace();
    group().Close();
  }

  const std::string getBackendName() const override { return "sccl"; }

  OptionsPtr getBackendOptions() override {
    return c10::make_intrusive<ScclOptions>(group().timeout());
  }

  void setTimeout(milliseconds timeout) override { group().SetTimeout(timeout); }

  void setSequenceNumberForGroup() override {}
  uint64_t getSequenceNumberForGroup() override { return group().collectives(); }

  void eagerConnectSingleDevice(at::Device device) override {
    if (!device.is_cpu()) group().Connect(device);
  }

  bool supportsSplitting() const override { return true; }

  // Ranks that are left out have nothing to do. The others meet in this group's store, since in
  // some versions of torch they may disagree on the new group's name, and so on its store.
  c10::intrusive_ptr<Backend> split(const StorePtr& new_store, const std::vector<int>& ranks,
                                    const OptionsPtr& options) override {
    const auto self = std::ranges::find(ranks, rank_);
    if (self == ranks.end()) return nullptr;
    // Torch may ask once for each type of device, and keeps the first answer.
    if (new_store == last_split_store_) return last_split_.lock();
    const std::string part = c10::str("[", c10::Join(",", ranks), "]");
    const Ptr child = Join(ChildStore(part), static_cast<int>(self - ranks.begin()),
                           static_cast<int>(ranks.size()), group().name() + part, options->timeout);
    if (const auto device = getBoundDeviceId()) child->eagerConnectSingleDevice(*device);
    last_split_store_ = new_store;
    last_split_ = c10::intrusive_ptr<Backend>(child);
    return child;
  }

  bool supportsShrinking() const override { return true; }

  // Torch's flags have NCCL's numbers, as SCCL's do.
  c10::intrusive_ptr<Backend> shrink(const std::vector<int64_t>& excluded, int flags,
                                     const OptionsPtr& options) override {
    const std::string name = group().name() + "/shrunk";
    const milliseconds timeout = options ? options->timeout : group().timeout();
    auto host =
        group().host().Shrink({excluded.begin(), excluded.end()}, flags, Config(name, timeout));
    return c10::make_intrusive<ProcessGroupSccl>(
        std::move(host), ChildStore(c10::str("without ", c10::Join(",", excluded), " ")), name,
        timeout);
  }

  c10d::ErrorType getError() override {
    switch (group().AsyncError()) {
      case scclSuccess:
        return c10d::ErrorType::SUCCESS;
      case scclTimeout:
        return c10d::ErrorType::TIMEOUT;
      case scclRemoteError:
        return c10d::ErrorType::REMOTE_ERROR;
      default:
        return c10d::ErrorType::COMM_ERROR;
    }
  }

  // A GPU's peers in other processes are sent copies, whatever the memory.
  bool supportsTensorAlloc(c10::DeviceIndex index) override { return index < 0; }

  at::Tensor allocateTensor(long size, at::TensorOptions options) override {
    TORCH_CHECK_VALUE(options.device().is_cpu(), "SCCL allocates CPU tensors only");
    return EmptyShared({size}, c10::typeMetaToScalarType(options.dtype()));
  }

  void abort() override { group().Abort(); }
  void shutdown() override {
    group().Close();
    last_split_store_.reset();
  }

 private:
  // The ranks of a child have all made the same number of children of that `kind` before.
  StorePtr ChildStore(const std::string& kind) {
    return c10::make_intrusive<c10d::PrefixStore>(c10::str(kind, ++children_[kind]),
                                                  group().store());
  }

  std::map<std::string, int> children_;
  StorePtr last_split_store_;
  c10::weak_intrusive_ptr<Backend> last_split_{c10::intrusive_ptr<Backend>()};
};

}  // namespace sccl_torch
