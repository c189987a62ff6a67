#include "sccl/transport/shm/link.h"

#include <algorithm>
#include <array>
#include <deque>
#include <memory>
#include <random>
#include <vector>

#include "gtest/gtest.h"

namespace sccl::shm {
namespace {

constexpr size_t kBufferBytes = 64;

// Both ends of a link, and a plain queue of what each direction should hold.
class Pair {
 public:
  // False if the link has no room.
  bool Send(int side, size_t bytes) {
    if (!ends_[side].CanSend(ProtocolFor(bytes))) return false;
    const std::vector<std::byte>& data =
        in_flight_[side].emplace_back(bytes, static_cast<std::byte>(++made_));
    ends_[side].Fill(ProtocolFor(bytes), data.data(), bytes);
    ends_[side].Send({.count = bytes}, 0);
    return true;
  }

  void Receive(int side) {
    auto& expected = in_flight_[side ^ 1];
    const Header* const header = ends_[side].Peek();
    ASSERT_EQ(header == nullptr, expected.empty());
    if (header == nullptr) return;
    ASSERT_TRUE(std::ranges::equal(std::span(ends_[side].Data(*header), header->signature.count),
                                   expected.front()));
    ends_[side].Consume(*header);
    expected.pop_front();
  }

  size_t InFlight(int side) const { return in_flight_[side].size(); }
  bool Drained(int side) { return ends_[side].Drained(); }

 private:
  std::unique_ptr<LinkMemory> memory_ = std::make_unique<LinkMemory>();
  std::array<std::byte, Link::kBuffers * kBufferBytes> buffers_{};
  Doorbell bell_{};
  std::array<Link, 2> ends_ = {Link(memory_.get(), buffers_.data(), kBufferBytes, 0, &bell_),
                               Link(memory_.get(), buffers_.data(), kBufferBytes, 1, &bell_)};
  std::array<std::deque<std::vector<std::byte>>, 2> in_flight_;
  int made_ = 0;
};

TEST(Link, KeepsOrderAndItsWindowUnderAnyInterleaving) {
  std::mt19937_64 random(1);
  Pair pair;
  for (int phase = 0; phase < 20000; ++phase) {
    // Each phase favours other actions, so that buffers pile up at either end.
    std::discrete_distribution<int> action(4, 0, 1, [&](double) { return 1 << random() % 6; });
    const uint64_t staged_in_four = random() % 5;
    for (int step = 0; step < 50; ++step) {
      const int choice = action(random);
      const int side = choice % 2;
      if (choice >= 2) {
        ASSERT_NO_FATAL_FAILURE(pair.Receive(side));
      } else if (!pair.Send(side, random() % 4 < staged_in_four ? kBufferBytes
                                                                : random() % kInlineBytes)) {
        ASSERT_GE(pair.InFlight(side), Link::kWindow);
      }
    }
    ASSERT_EQ(pair.Drained(phase % 2), pair.InFlight(phase % 2) == 0);
  }
}

TEST(Link, DoesNotTakeAnOldHeaderForANewOneWhenStampsWrap) {
  Pair pair;
  for (int i = 0; i < 40; ++i) {  // One way, which fills the ring.
    ASSERT_TRUE(pair.Send(0, 8));
    pair.Receive(1);
  }
  for (int i = 0; i < 70000; ++i) {  // By turns, which leaves the ring alone.
    const int side = (i + 1) % 2;
    ASSERT_TRUE(pair.Send(side, 8));
    ASSERT_NO_FATAL_FAILURE(pair.Receive(side ^ 1));
    ASSERT_NO_FATAL_FAILURE(pair.Receive(side ^ 1));
  }
}

}  // namespace
}  // namespace sccl::shm
