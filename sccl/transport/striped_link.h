// One link made of several, such as TCP streams or paths through different NICs.
#pragma once

#include <algorithm>
#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "sccl/transport/link.h"

namespace sccl {

// Message i goes on strand i % n.
class StripedLink final : public RemoteLink {
 public:
  // At least one strand, and in the same order at both ends.
  explicit StripedLink(std::vector<std::unique_ptr<RemoteLink>> strands);

  size_t capacity() const override { return capacity_; }
  size_t NextSize(size_t left) const override {
    return std::min(strands_[0]->NextSize(left), capacity_);
  }

  bool CanSend() override { return strands_[sending_]->CanSend(); }
  std::byte* Prepare(size_t bytes) override { return strands_[sending_]->Prepare(bytes); }
  void Send(const Signature& signature, std::span<const std::byte> data, Hold hold) override;

  const Message* Peek(const Landing& landing) override {
    return strands_[receiving_]->Peek(landing);
  }
  void Consume() override;

  bool Drained() override;
  bool Flush() override;
  void Reclaim() override;
  void Service() override;
  bool Delivered() override;
  bool Watch(std::vector<pollfd>& watched) override;

 private:
  const std::vector<std::unique_ptr<RemoteLink>> strands_;
  size_t capacity_;
  size_t sending_ = 0;  // The strand of the next message.
  size_t receiving_ = 0;
};

}  // namespace sccl
