// The answering side of a TCP connection's handshake. All of a process's listeners lead to all its
// doors, so it needs one port per address however many communicators it has.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "sccl/bootstrap/admission/handshake.h"
#include "sccl/os/address.h"

namespace sccl {

// Listens for as long as anyone holds it. The network thread must not be the last to.
class Listener {
 public:
  // As ListenTcp, but an open listener is shared if it fits.
  static absl::StatusOr<std::shared_ptr<Listener>> Open(const Address& address,
                                                        std::span<const PortRange> ports);
  Listener(const Listener&) = delete;
  Listener& operator=(const Listener&) = delete;
  ~Listener();

  const Address& address() const { return address_; }

 private:
  class Porter;

  explicit Listener(Socket socket);

  Address address_;
  std::unique_ptr<Porter> porter_;
};

using Listeners = std::vector<std::shared_ptr<Listener>>;

std::vector<Address> AddressesOf(const Listeners& listeners);

// A caller who has proved that it knows a door's secret.
class Visit {
 public:
  Visit(Socket& socket, const handshake::Knock& knock, const Secret& secret)
      : socket_(socket), knock_(knock), secret_(secret) {}

  std::string_view note() const { return knock_.note.text(); }

  // Exactly one of these must be called. A connection that is broken shows that on first use.
  Socket Welcome(std::string_view note = "") { return Answer(Verdict::kWelcome, note); }
  void PutOff() { Answer(Verdict::kNotNow, ""); }

 private:
  Socket Answer(Verdict verdict, std::string_view note);

  Socket& socket_;
  const handshake::Knock& knock_;
  const Secret& secret_;
};

class Door {
 public:
  // Runs on the network thread, and never after the door's destruction. It must not block, or open
  // or close a door.
  using Receive = std::function<void(Visit&)>;

  // Fails with kAlreadyExists if this process has that door.
  static absl::StatusOr<std::unique_ptr<Door>> Open(const Key& key, Receive receive);
  Door(const Door&) = delete;
  Door& operator=(const Door&) = delete;
  ~Door();

  // How many callers have had another secret.
  int wrong_secrets() const;

 private:
  explicit Door(uint64_t id) : id_(id) {}

  uint64_t id_;
};

// How many connections this process has dropped because they were not a rank's.
uint64_t StrayCount();

}  // namespace sccl
