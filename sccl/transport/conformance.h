// The cases that every transport passes. A transport joins with, in namespace sccl:
//
//   INSTANTIATE_TEST_SUITE_P(Tcp, LinkConformance,
//                            testing::Values(Transport{"Loopback", std::make_unique<TcpPair>}));
#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <ostream>
#include <string>
#include <thread>
#include <vector>

#include "gtest/gtest.h"
#include "sccl/transport/link.h"

namespace sccl {

// Owns both ends of a new link, which may be yet to connect. Its capacity is at least 64 bytes.
class LinkPair {
 public:
  virtual ~LinkPair() = default;

  // `side` is 0 or 1. The cases for remote links run if this is a RemoteLink.
  virtual Link& end(int side) = 0;
  // Breaks the connection underneath, if the transport resumes. Called from any thread.
  virtual void Disturb() {}
};

struct Transport {
  friend void PrintTo(const Transport& transport, std::ostream* out) { *out << transport.name; }

  std::string name;
  std::function<std::unique_ptr<LinkPair>()> make;
};

// Keeps a plain queue of what each direction should hold, and checks the link against it.
class LinkConformance : public testing::TestWithParam<Transport> {
 protected:
  using Bytes = std::vector<std::byte>;
  enum class Way { kCopy, kLend, kPrepare };
  struct Letter {
    Signature signature;
    Bytes data;
  };

  Link& end(int side) { return pair_->end(side); }
  RemoteLink* remote(int side) { return dynamic_cast<RemoteLink*>(&end(side)); }
  size_t capacity() { return end(0).capacity(); }
  void Disturb() { pair_->Disturb(); }

  // A different signature and different data for each number.
  static Letter Write(uint64_t number, size_t bytes);
  static bool Matches(const Message& message, const Letter& letter);

  // Does what both ranks and their network threads would do while they wait.
  void Turn();
  // Repeats `step` until `done`. False if that takes far too long.
  static bool Repeat(const std::function<void()>& step, const std::function<bool()>& done);
  bool Await(const std::function<bool()>& done);
  // Plays a side's network thread for as long as the result lives.
  std::jthread Serve(int side);

  // Only if CanSend. Overwrites the data as soon as the contract allows.
  void Post(int side, size_t bytes, Way way = Way::kCopy);
  void Reclaim(int side);
  // Checks and consumes what `side` has peeked at.
  testing::AssertionResult Take(int side, const Message& message);
  // Post and Take, once they can be done.
  testing::AssertionResult Send(int side, size_t bytes, Way way = Way::kCopy);
  testing::AssertionResult Receive(int side, const Landing& landing = {});

  // What `side` has sent, and its peer is yet to consume.
  const std::deque<Letter>& in_flight(int side) const { return in_flight_[side]; }

 private:
  uint64_t written_ = 0;
  std::array<std::deque<Letter>, 2> in_flight_;
  std::array<std::deque<Bytes>, 2> lent_;
  std::unique_ptr<LinkPair> pair_ = GetParam().make();
};

}  // namespace sccl
