#include "sccl/transport/shm/queue.h"

#include <algorithm>
#include <array>
#include <memory>
#include <vector>

#include "gtest/gtest.h"
#include "sccl/transport/conformance.h"

namespace sccl::shm {
namespace {

constexpr size_t kBufferBytes = 8192;

class QueuePair : public LinkPair {
 public:
  Queue& end(int side) override { return queues_[side]; }
  Link& direct(int side) { return links_[side]; }

 private:
  std::unique_ptr<LinkMemory> memory_ = std::make_unique<LinkMemory>();
  std::vector<std::byte> buffers_ = std::vector<std::byte>(Link::kBuffers * kBufferBytes);
  Doorbell bell_{};
  std::array<Link, 2> links_ = {Link(memory_.get(), buffers_.data(), kBufferBytes, 0, &bell_),
                                Link(memory_.get(), buffers_.data(), kBufferBytes, 1, &bell_)};
  std::array<Queue, 2> queues_ = {Queue(links_[0]), Queue(links_[1])};
};

TEST(Queue, TradesMessagesWithDirectUseOfTheLink) {
  QueuePair pair;
  for (size_t bytes = 0; bytes <= 2 * kInlineBytes; ++bytes) {
    const std::vector<std::byte> data(bytes, static_cast<std::byte>(bytes));
    ASSERT_TRUE(pair.direct(0).CanSend(ProtocolFor(bytes)));
    pair.direct(0).Fill(ProtocolFor(bytes), data.data(), bytes);
    pair.direct(0).NoteSize(bytes);
    pair.direct(0).Send({.count = bytes}, 7);
    const Message* const message = pair.end(1).Peek({});
    ASSERT_NE(message, nullptr);
    EXPECT_EQ(message->signature, (Signature{.count = bytes, .sequence = 7}));
    EXPECT_TRUE(std::ranges::equal(message->data, data));
    pair.end(1).Consume();

    ASSERT_TRUE(pair.end(1).CanSend());
    pair.end(1).Send({.sequence = 9}, data, Queue::Hold::kCopy);
    const Header* const header = pair.direct(0).Peek();
    ASSERT_NE(header, nullptr);
    EXPECT_EQ(header->signature.sequence, 9U);
    EXPECT_TRUE(
        std::ranges::equal(std::span(pair.direct(0).Data(*header), Link::SizeOf(*header)), data));
    pair.direct(0).Consume(*header);
  }
}

TEST(Queue, BoundsAMessageWithoutASize) {
  QueuePair pair;
  for (const Protocol protocol : {Protocol::kStaged, Protocol::kInline, Protocol::kLoan}) {
    pair.direct(0).Prepare(protocol);
    std::fill_n(pair.direct(0).payload(), kInlineBytes, std::byte{0xff});
    pair.direct(0).Send({.count = 5}, 0);
    const Message* const message = pair.end(1).Peek({});
    ASSERT_NE(message, nullptr);
    EXPECT_EQ(message->signature, Signature{.count = 5});
    EXPECT_LE(message->data.size(), protocol == Protocol::kStaged ? kBufferBytes : 0);
    pair.end(1).Consume();
  }
}

TEST(Queue, SaysWhetherThePeerIsFar) {
  QueuePair pair;
  pair.end(0).Send({}, {}, Queue::Hold::kCopy);
  for (const bool far : {true, false}) {
    pair.direct(1).set_far(far);
    EXPECT_EQ(pair.end(1).Peek({})->far, far);
  }
}

}  // namespace
}  // namespace sccl::shm

namespace sccl {

INSTANTIATE_TEST_SUITE_P(Shm, LinkConformance,
                         testing::Values(Transport{"Queue", std::make_unique<shm::QueuePair>}));

}  // namespace sccl
