#include "sccl/transport/striped_link.h"

#include <array>
#include <memory>
#include <utility>
#include <vector>

#include "gtest/gtest.h"
#include "sccl/transport/conformance.h"
#include "sccl/transport/fake_link.h"

namespace sccl {
namespace {

class StripedPair : public LinkPair {
 public:
  explicit StripedPair(size_t count) {
    std::array<std::vector<std::unique_ptr<RemoteLink>>, 2> strands;
    for (size_t i = 0; i < count; ++i) {
      auto pair = FakeLink::MakePair(4096 - i);
      far_strands.push_back(pair[1].get());
      for (const int side : {0, 1}) strands[side].push_back(std::move(pair[side]));
    }
    for (const int side : {0, 1}) {
      ends_[side] = std::make_unique<StripedLink>(std::move(strands[side]));
    }
  }

  Link& end(int side) override { return *ends_[side]; }

  std::vector<Link*> far_strands;

 private:
  std::array<std::unique_ptr<StripedLink>, 2> ends_;
};

TEST(StripedLink, DealsMessagesToItsStrandsInTurn) {
  StripedPair pair(3);
  EXPECT_EQ(pair.end(0).capacity(), 4094U);
  for (uint64_t i = 0; i < 7; ++i) pair.end(0).Send({.count = i}, {}, Link::Hold::kCopy);
  pair.end(0).Flush();
  for (uint64_t i = 0; i < 7; ++i) {
    const Message* const message = pair.far_strands[i % 3]->Peek({});
    ASSERT_NE(message, nullptr);
    EXPECT_EQ(message->signature.count, i);
    pair.far_strands[i % 3]->Consume();
  }
}

INSTANTIATE_TEST_SUITE_P(
    Striped, LinkConformance,
    testing::Values(Transport{"One", [] { return std::make_unique<StripedPair>(1); }},
                    Transport{"Three", [] { return std::make_unique<StripedPair>(3); }}),
    testing::PrintToStringParamName());

}  // namespace
}  // namespace sccl
