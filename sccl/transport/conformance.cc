#include "sccl/transport/conformance.h"

#include <algorithm>
#include <chrono>
#include <cstring>
#include <random>

namespace sccl {

using namespace std::chrono_literals;

LinkConformance::Letter LinkConformance::Write(uint64_t number, size_t bytes) {
  std::mt19937_64 random(number);
  Letter letter{std::bit_cast<Signature>(Signature::Words{random(), random(), random()}),
                Bytes(bytes)};
  for (size_t at = 0; at < bytes; at += sizeof(uint64_t)) {
    const uint64_t word = random();
    std::memcpy(&letter.data[at], &word, std::min(sizeof(word), bytes - at));
  }
  return letter;
}

bool LinkConformance::Matches(const Message& message, const Letter& letter) {
  const size_t bytes = letter.data.size();
  return message.signature == letter.signature && message.data.size() == bytes &&
         (bytes == 0 || std::memcmp(message.data.data(), letter.data.data(), bytes) == 0);
}

void LinkConformance::Turn() {
  for (const int side : {0, 1}) {
    end(side).Flush();
    if (RemoteLink* const link = remote(side)) link->Service();
  }
}

bool LinkConformance::Repeat(const std::function<void()>& step, const std::function<bool()>& done) {
  const auto deadline = std::chrono::steady_clock::now() + 20s;
  for (int tries = 0; !done(); ++tries) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    if (tries > 20) std::this_thread::sleep_for(20us);
    step();
  }
  return true;
}

bool LinkConformance::Await(const std::function<bool()>& done) {
  return Repeat([&] { Turn(); }, done);
}

std::jthread LinkConformance::Serve(int side) {
  return std::jthread([link = remote(side)](const std::stop_token& stop) {
    for (; link != nullptr && !stop.stop_requested(); std::this_thread::sleep_for(200us)) {
      link->Service();
    }
  });
}

void LinkConformance::Post(int side, size_t bytes, Way way) {
  const Letter& letter = in_flight_[side].emplace_back(Write(++written_, bytes));
  if (way == Way::kPrepare) {
    std::byte* const room = end(side).Prepare(bytes);
    std::ranges::copy(letter.data, room);
    end(side).Send(letter.signature, {room, bytes}, Link::Hold::kCopy);
  } else if (way == Way::kLend) {
    end(side).Send(letter.signature, lent_[side].emplace_back(letter.data), Link::Hold::kLend);
  } else {
    lent_[side].push_back(letter.data);
    end(side).Send(letter.signature, lent_[side].back(), Link::Hold::kCopy);
    std::ranges::fill(lent_[side].back(), std::byte{0xdd});
    lent_[side].pop_back();
  }
}

void LinkConformance::Reclaim(int side) {
  end(side).Reclaim();
  for (Bytes& data : lent_[side]) std::ranges::fill(data, std::byte{0xdd});
  lent_[side].clear();
}

testing::AssertionResult LinkConformance::Take(int side, const Message& message) {
  std::deque<Letter>& expected = in_flight_[side ^ 1];
  if (expected.empty()) return testing::AssertionFailure() << "got a message that was never sent";
  if (!Matches(message, expected.front())) {
    return testing::AssertionFailure()
           << "got " << message.data.size() << " bytes that are not the "
           << expected.front().data.size() << " sent, with "
           << (message.signature == expected.front().signature ? "their" : "another")
           << " signature";
  }
  end(side).Consume();
  expected.pop_front();
  return testing::AssertionSuccess();
}

testing::AssertionResult LinkConformance::Send(int side, size_t bytes, Way way) {
  if (!Await([&] { return end(side).CanSend(); })) {
    return testing::AssertionFailure() << "no room, with " << in_flight_[side].size() << " sent";
  }
  Post(side, bytes, way);
  return testing::AssertionSuccess();
}

testing::AssertionResult LinkConformance::Receive(int side, const Landing& landing) {
  const Message* message = nullptr;
  if (!Await([&] { return (message = end(side).Peek(landing)) != nullptr; })) {
    return testing::AssertionFailure() << "no message came";
  }
  return Take(side, *message);
}

}  // namespace sccl
