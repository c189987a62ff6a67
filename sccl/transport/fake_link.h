// A remote link within one process, for testing what is built on links.
#pragma once

#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "sccl/os/fd.h"
#include "sccl/transport/link.h"

namespace sccl {

// Takes the liberties that the contract gives: it sends only in Flush and Service, reads lent data
// as late as it may, and uses landings.
class FakeLink final : public RemoteLink {
 public:
  static std::array<std::unique_ptr<RemoteLink>, 2> MakePair(size_t capacity) {
    const auto wire = std::make_shared<Wire>();
    return {std::unique_ptr<RemoteLink>(new FakeLink(wire, 0, capacity)),
            std::unique_ptr<RemoteLink>(new FakeLink(wire, 1, capacity))};
  }

  size_t capacity() const override { return room_.size(); }
  bool CanSend() override { return Unconsumed() < kWindow; }
  bool Drained() override { return Unconsumed() == 0; }
  std::byte* Prepare(size_t /*bytes*/) override { return room_.data(); }

  void Send(const Signature& signature, std::span<const std::byte> data, Hold hold) override {
    const std::lock_guard lock(wire_->mutex);
    Parcel& parcel = out_.unsent.emplace_back(Parcel{signature, data, {}});
    if (hold == Hold::kCopy || data.data() == room_.data()) parcel.Own();
  }

  const Message* Peek(const Landing& landing) override {
    const std::lock_guard lock(wire_->mutex);
    if (message_) return &*message_;
    if (in_.arrived.empty()) return nullptr;
    const Parcel& parcel = in_.arrived.front();
    message_ = {parcel.signature, parcel.data};
    if (landing.signature == parcel.signature && landing.room.size() == parcel.data.size()) {
      std::ranges::copy(parcel.data, landing.room.begin());
      message_->data = landing.room;
    }
    return &*message_;
  }

  void Consume() override {
    const std::lock_guard lock(wire_->mutex);
    in_.arrived.pop_front();
    message_.reset();
  }

  bool Flush() override {
    const std::lock_guard lock(wire_->mutex);
    for (; !out_.unsent.empty(); out_.unsent.pop_front()) {
      out_.arrived.emplace_back(std::move(out_.unsent.front())).Own();
      eventfd_write(out_.news.get(), 1);
    }
    return true;
  }

  void Reclaim() override {
    const std::lock_guard lock(wire_->mutex);
    for (Parcel& parcel : out_.unsent) parcel.Own();
  }

  void Service() override {
    eventfd_t count = 0;
    eventfd_read(in_.news.get(), &count);
    Flush();
  }

  bool Delivered() override {
    const std::lock_guard lock(wire_->mutex);
    return out_.unsent.empty();
  }

  bool Watch(std::vector<pollfd>& watched) override {
    watched.push_back({.fd = in_.news.get(), .events = POLLIN, .revents = 0});
    return true;
  }

 private:
  static constexpr size_t kWindow = 4;

  struct Parcel {
    void Own() { data = copy = std::vector(data.begin(), data.end()); }

    Signature signature;
    std::span<const std::byte> data;
    std::vector<std::byte> copy;
  };
  struct Direction {
    std::deque<Parcel> unsent;
    std::deque<Parcel> arrived;
    Fd news{eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)};
  };
  struct Wire {
    std::mutex mutex;
    std::array<Direction, 2> directions;
  };

  FakeLink(const std::shared_ptr<Wire>& wire, int side, size_t capacity)
      : wire_(wire),
        out_(wire->directions[side]),
        in_(wire->directions[side ^ 1]),
        room_(capacity) {}

  size_t Unconsumed() {
    const std::lock_guard lock(wire_->mutex);
    return out_.unsent.size() + out_.arrived.size();
  }

  std::shared_ptr<Wire> wire_;
  Direction& out_;
  Direction& in_;
  std::vector<std::byte> room_;
  std::optional<Message> message_;
};

}  // namespace sccl
