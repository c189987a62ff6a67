// Two fabrics in one process, and a link between them.
#pragma once

#include <array>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "sccl/transport/conformance.h"
#include "sccl/transport/fabric/fabric.h"
#include "sccl/transport/fake_link.h"

namespace sccl::fabric {

// A failure that the test does not take fails it.
class TestPair : public LinkPair {
 public:
  static constexpr size_t kCapacity = 40000;

  TestPair(const Library& library, const Fabric::Options& first, const Fabric::Options& second) {
    for (const int side : {0, 1}) {
      fabrics[side] = Fabric::Open(side == 0 ? first : second, library).value();
      links[side] = MakeLink(side, *companions[side]);
    }
  }
  ~TestPair() override {
    for (const absl::Status& failure : TakeFailures()) ADD_FAILURE() << failure;
  }

  RemoteLink& end(int side) override { return *links[side]; }

  std::unique_ptr<RemoteLink> MakeLink(int side, RemoteLink& companion,
                                       size_t capacity = kCapacity) {
    return fabrics[side]->MakeLink(companion, capacity, [this](const absl::Status& failure) {
      const std::lock_guard lock(mutex_);
      failures_.push_back(failure);
    });
  }

  std::vector<absl::Status> TakeFailures() {
    const std::lock_guard lock(mutex_);
    return std::exchange(failures_, {});
  }

  std::array<std::unique_ptr<Fabric>, 2> fabrics;
  std::array<std::unique_ptr<RemoteLink>, 2> companions = FakeLink::MakePair(1024);
  std::array<std::unique_ptr<RemoteLink>, 2> links;

 private:
  std::mutex mutex_;
  std::vector<absl::Status> failures_;
};

}  // namespace sccl::fabric
