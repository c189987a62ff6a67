#include "sccl/transport/tcp/connection.h"

#include <array>
#include <memory>
#include <mutex>

#include "sccl/os/poll_set.h"
#include "sccl/os/tcp_socket.h"
#include "sccl/transport/conformance.h"

namespace sccl {
namespace {

class TcpPair final : public LinkPair {
 public:
  // Small socket buffers leave frames half written, and half read, when a connection breaks.
  TcpPair(const char* host, size_t capacity, int buffer_bytes)
      : listener_(*ListenTcp(Address::Parse(host).value_or(Address()), {})),
        buffer_bytes_(buffer_bytes) {
    for (auto& end : ends_) {
      end = std::make_unique<tcp::Connection>(capacity, tcp::Connection::Hooks{[] {}, [] {}});
    }
    Connect();
  }

  Link& end(int side) override { return *ends_[side]; }
  void Disturb() override { Connect(); }

 private:
  void Connect() {
    const std::lock_guard lock(mutex_);
    std::array<Socket, 2> sockets = {ConnectTcp(AddressOf(listener_)), Socket()};
    pollfd watched{listener_.get(), POLLIN, 0};
    Poll({&watched, 1}, absl::Seconds(10));
    sockets[1] = AcceptTcp(listener_);
    for (size_t side = 0; side < sockets.size(); ++side) {
      if (buffer_bytes_ != 0) {
        setsockopt(sockets[side].get(), SOL_SOCKET, SO_SNDBUF, &buffer_bytes_, sizeof(int));
      }
      ends_[side]->Attach(std::move(sockets[side]));
    }
  }

  Socket listener_;
  int buffer_bytes_;
  std::mutex mutex_;
  std::array<std::unique_ptr<tcp::Connection>, 2> ends_;
};

INSTANTIATE_TEST_SUITE_P(
    Tcp, LinkConformance,
    testing::Values(
        Transport{"Short", [] { return std::make_unique<TcpPair>("127.0.0.1", 256, 0); }},
        Transport{"Long", [] { return std::make_unique<TcpPair>("127.0.0.1", 256 << 10, 0); }},
        Transport{"Narrow",
                  [] { return std::make_unique<TcpPair>("127.0.0.1", 256 << 10, 70000); }}));

}  // namespace
}  // namespace sccl
