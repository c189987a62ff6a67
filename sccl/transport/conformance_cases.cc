#include <poll.h>

#include <algorithm>
#include <random>
#include <span>
#include <thread>
#include <vector>

#include "gtest/gtest.h"
#include "sccl/transport/conformance.h"

namespace sccl {
namespace {

constexpr size_t kLeastWindow = 4;
constexpr size_t kMostWindow = 256;
constexpr std::byte kBlank{0xaa};

bool IsBlank(std::span<const std::byte> bytes) {
  return std::ranges::count(bytes, kBlank) == std::ssize(bytes);
}

// Every order of magnitude is as likely as any other.
size_t AnySize(std::mt19937_64& random, size_t capacity) {
  const size_t most = std::min(capacity, size_t{1} << random() % (std::bit_width(capacity) + 1));
  return random() % 8 == 0 ? most : random() % (most + 1);
}

TEST_P(LinkConformance, StartsEmpty) {
  EXPECT_EQ(end(0).capacity(), end(1).capacity());
  for (const int side : {0, 1}) {
    EXPECT_EQ(end(side).Peek({}), nullptr);
    EXPECT_TRUE(end(side).Drained());
    EXPECT_TRUE(Await([&] { return end(side).Flush(); }));
  }
}

TEST_P(LinkConformance, CarriesEverySizeInEveryWay) {
  std::vector<size_t> sizes = {capacity(), capacity() - 1};
  for (size_t bytes = 0; bytes <= 40; ++bytes) sizes.push_back(bytes);
  for (size_t power = 64; power < capacity(); power *= 2) {
    sizes.insert(sizes.end(), {power - 1, power, power + 1});
  }
  int side = 0;
  for (const size_t bytes : sizes) {
    for (const Way way : {Way::kCopy, Way::kLend, Way::kPrepare}) {
      ASSERT_TRUE(Send(side, bytes, way));
      ASSERT_TRUE(Receive(side ^ 1));
      Reclaim(std::exchange(side, side ^ 1));
    }
  }
}

TEST_P(LinkConformance, ShowsAMessageUntilItIsConsumed) {
  for (const size_t bytes : {capacity(), size_t{1}}) ASSERT_TRUE(Send(1, bytes));
  ASSERT_TRUE(Await([&] { return end(0).Peek({}) != nullptr; }));
  for (int i = 0; i < 10; ++i) {
    Turn();
    const Message* const message = end(0).Peek({});
    ASSERT_TRUE(message != nullptr && Matches(*message, in_flight(1).front()));
  }
  for (int i = 0; i < 2; ++i) ASSERT_TRUE(Receive(0));
  EXPECT_EQ(end(0).Peek({}), nullptr);
}

TEST_P(LinkConformance, HasABoundedWindowThatConsumingReopens) {
  for (const size_t bytes : {capacity(), size_t{0}}) {
    for (size_t i = 0; i < kLeastWindow; ++i) ASSERT_TRUE(Send(0, bytes));
    for (int refusals = 0; refusals < 50; Turn()) {
      end(0).CanSend() ? Post(0, bytes) : void(++refusals);
      ASSERT_LE(in_flight(0).size(), kMostWindow);
    }
    ASSERT_TRUE(Send(1, bytes)) << "a full direction must not block the other";
    ASSERT_TRUE(Receive(0));
    while (!in_flight(0).empty()) ASSERT_TRUE(Receive(1));
    ASSERT_TRUE(Await([&] { return end(0).CanSend(); }));
  }
}

TEST_P(LinkConformance, KeepsLentDataWhenItIsReclaimed) {
  for (int round = 0; round < 4; ++round) {
    for (size_t i = 0; i < kLeastWindow; ++i) ASSERT_TRUE(Send(0, capacity(), Way::kLend));
    Reclaim(0);
    if (round % 2 != 0) Disturb();
    while (!in_flight(0).empty()) ASSERT_TRUE(Receive(1));
  }
}

TEST_P(LinkConformance, WritesOnlyALandingThatFits) {
  constexpr size_t kMargin = 64;
  enum Fit { kExact, kOtherSignature, kShort, kLong };
  for (const size_t bytes : {size_t{1}, size_t{33}, capacity() / 2, capacity()}) {
    for (const Fit fit : {kExact, kOtherSignature, kShort, kLong}) {
      Bytes memory(bytes + 2 * kMargin, kBlank);
      const std::span all(memory);
      ASSERT_TRUE(Await([&] { return end(0).CanSend(); }));
      Post(0, bytes);
      Landing landing{in_flight(0).front().signature,
                      all.subspan(kMargin, bytes - (fit == kShort) + (fit == kLong))};
      landing.signature.sequence ^= fit == kOtherSignature;
      ASSERT_TRUE(Receive(1, landing));
      EXPECT_TRUE(IsBlank(all.first(kMargin)) && IsBlank(all.last(kMargin)));
      EXPECT_TRUE(fit == kExact || IsBlank(all)) << bytes << " bytes, case " << fit;

      std::ranges::fill(memory, kBlank);
      ASSERT_TRUE(Send(0, bytes));
      ASSERT_TRUE(Receive(1));
      EXPECT_TRUE(IsBlank(all)) << "a landing serves one message";
    }
  }
}

TEST_P(LinkConformance, GivesUpALandingWhenItIsReclaimed) {
  for (int turns = 0; turns < 8; ++turns) {
    Bytes room(capacity());
    ASSERT_TRUE(Send(0, room.size()));
    const Landing landing{in_flight(0).front().signature, room};
    const Message* message = end(1).Peek(landing);
    for (int i = 0; i < turns % 4 && message == nullptr; ++i) {
      end(0).Flush();
      message = end(1).Peek(landing);
    }
    if (message != nullptr) {
      ASSERT_TRUE(Take(1, *message));
      continue;
    }
    Reclaim(1);
    std::ranges::fill(room, kBlank);
    ASSERT_TRUE(Receive(1));
    EXPECT_TRUE(IsBlank(room));
  }
}

TEST_P(LinkConformance, IsDrainedOnceAllIsConsumed) {
  for (int i = 0; i < 3; ++i) ASSERT_TRUE(Send(0, 50));
  while (!in_flight(0).empty()) {
    ASSERT_TRUE(Await([&] { return end(1).Peek({}) != nullptr; }));
    for (int i = 0; i < 10; ++i) Turn();
    EXPECT_FALSE(end(0).Drained());
    ASSERT_TRUE(Receive(1));
  }
  EXPECT_TRUE(Await([&] { return end(0).Drained(); }));
}

TEST_P(LinkConformance, StreamsWithoutServiceOnceConnected) {
  for (size_t i = 0; i < kLeastWindow; ++i) {
    ASSERT_TRUE(Send(0, 8));
    ASSERT_TRUE(Receive(1));
  }
  size_t sent = 0;
  const auto step = [&] {
    if (sent < 2 * kMostWindow && end(0).CanSend()) Post(0, ++sent % 50);
    end(0).Flush();
    if (const Message* const message = end(1).Peek({})) {
      ASSERT_TRUE(Take(1, *message));
    }
    end(1).Flush();
  };
  EXPECT_TRUE(Repeat(
      step, [&] { return HasFailure() || (sent == 2 * kMostWindow && in_flight(0).empty()); }));
}

TEST_P(LinkConformance, RunsBothWaysFromTwoThreads) {
  constexpr uint64_t kMessages = 400;
  const auto letter = [&](int side, uint64_t number) {
    std::mt19937_64 random(number);
    return Write(2 * number + side, AnySize(random, capacity()));
  };
  const auto run = [&](int side) {
    Link& link = end(side);
    uint64_t sent = 0;
    uint64_t received = 0;
    const auto step = [&] {
      for (; sent < kMessages && link.CanSend(); ++sent) {
        const Letter next = letter(side, sent);
        link.Send(next.signature, next.data, Link::Hold::kCopy);
        if (sent % 128 == 100) Disturb();
      }
      link.Flush();
      for (const Message* message; (message = link.Peek({})) != nullptr; link.Consume()) {
        EXPECT_TRUE(Matches(*message, letter(side ^ 1, received++)));
      }
    };
    EXPECT_TRUE(
        Repeat(step, [&] { return sent == kMessages && received >= kMessages && link.Drained(); }));
    EXPECT_EQ(received, kMessages);
  };
  const std::array services = {Serve(0), Serve(1)};
  const std::jthread other(run, 1);
  run(0);
}

TEST_P(LinkConformance, AgreesWithAPlainQueueOnARandomWalk) {
  enum Action { kSend, kReceive, kLand, kReclaim, kFlush, kService, kDrained, kActions };
  std::mt19937_64 random(1);
  std::array<Bytes, 2> rooms;
  std::array<Landing, 2> landings;  // One stays as it is until it has served, or is reclaimed.
  for (int phase = 0; phase < 120; ++phase) {
    // Each phase favours other actions, so that messages pile up at either end.
    std::discrete_distribution<int> choose(2 * kActions, 0, 1,
                                           [&](double) { return 1 << random() % 5; });
    for (int step = 0; step < 40; ++step) {
      const int choice = choose(random);
      const int side = choice % 2;
      const int action = choice / 2;
      if (action == kSend && end(side).CanSend()) {
        Post(side, AnySize(random, capacity()), static_cast<Way>(random() % 3));
      } else if (action == kLand && landings[side].room.empty() && !in_flight(side ^ 1).empty()) {
        rooms[side].resize(in_flight(side ^ 1).front().data.size());
        landings[side] = {in_flight(side ^ 1).front().signature, rooms[side]};
      } else if (action == kReceive || action == kLand) {
        if (const Message* const message = end(side).Peek(landings[side])) {
          ASSERT_TRUE(Take(side, *message)) << "phase " << phase;
          landings[side] = {};
        }
      } else if (action == kReclaim) {
        Reclaim(side);
        landings[side] = {};
        std::ranges::fill(rooms[side], kBlank);
      } else if (action == kFlush) {
        end(side).Flush();
      } else if (action == kService && remote(side) != nullptr) {
        remote(side)->Service();
      } else if (action == kDrained) {
        ASSERT_TRUE(!end(side).Drained() || in_flight(side).empty());
      }
    }
    if (random() % 8 == 0) Disturb();
    if (phase % 10 != 9) continue;
    for (const int side : {0, 1}) {
      while (!in_flight(side ^ 1).empty()) {
        ASSERT_TRUE(Receive(side, std::exchange(landings[side], {}))) << "phase " << phase;
      }
    }
    ASSERT_TRUE(Await([&] { return end(0).Drained() && end(1).Drained(); }));
  }
}

TEST_P(LinkConformance, DeliversWhileTheCallersAreAway) {
  if (remote(0) == nullptr) GTEST_SKIP() << "for remote links";
  EXPECT_TRUE(remote(0)->Delivered());
  const std::array services = {Serve(0), Serve(1)};
  const auto away = [] {};
  for (const int side : {1, 0}) {
    for (size_t i = 0; i < kLeastWindow; ++i) {
      ASSERT_TRUE(Repeat(away, [&] { return end(side).CanSend(); }));
      Post(side, capacity(), Way::kLend);
    }
    Reclaim(side);
    Disturb();
    ASSERT_TRUE(Repeat(away, [&] { return remote(side)->Delivered(); }));
    EXPECT_FALSE(end(side).Drained());
    while (!in_flight(side).empty()) {
      const Message* const message = end(side ^ 1).Peek({});
      ASSERT_NE(message, nullptr) << "it was said to be delivered";
      ASSERT_TRUE(Take(side ^ 1, *message));
    }
    EXPECT_TRUE(Repeat(away, [&] { return end(side).Drained(); }));
  }
}

TEST_P(LinkConformance, WakesAWatcherOnlyForNews) {
  if (remote(0) == nullptr) GTEST_SKIP() << "for remote links";
  for (size_t i = 0; i < kLeastWindow; ++i) {
    ASSERT_TRUE(Send(0, 8));
    ASSERT_TRUE(Receive(1));
  }
  ASSERT_TRUE(Await([&] { return end(0).Drained(); }));
  std::vector<pollfd> watched;
  const auto watch = [&] {
    watched.clear();
    return remote(1)->Watch(watched);
  };
  EXPECT_TRUE(Await([&] { return watch(), poll(watched.data(), watched.size(), 0) == 0; }));

  const std::jthread service = Serve(0);
  bool complete = watch();
  ASSERT_TRUE(Repeat([] {}, [&] { return end(0).CanSend(); }));
  Post(0, capacity());
  const auto sleep = [&] {
    const int ready = poll(watched.data(), watched.size(), complete ? 10'000 : 1);
    EXPECT_TRUE(ready > 0 || !complete) << "there was news, but no descriptor said so";
    remote(1)->Service();
    complete = watch();
  };
  sleep();
  ASSERT_TRUE(Repeat(sleep, [&] { return HasFailure() || end(1).Peek({}) != nullptr; }));
  EXPECT_TRUE(Receive(1));
}

}  // namespace
}  // namespace sccl
