// Feeds a connection frames that are nearly right, cut at any byte.

#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>

#include "absl/log/check.h"
#include "sccl/transport/tcp/connection.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using sccl::tcp::FrameHeader;
  constexpr size_t kCapacity = 200;
  std::array<int, 2> ends{};
  CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()), 0);
  const sccl::Fd peer(ends[1]);
  sccl::tcp::Connection connection(kCapacity, {[] {}, [] {}});
  connection.Attach(sccl::Socket::Open([&] { return ends[0]; }));
  std::array<std::byte, 64> room{};

  // Five bytes make a frame, and say what the link's user does meanwhile.
  uint64_t number = 0;
  for (std::span input(data, std::min<size_t>(size, 500)); input.size() >= 5;
       input = input.subspan(5)) {
    const auto kind = static_cast<uint32_t>(FrameHeader::Kind::kMessage) + input[0] / 60;
    const uint32_t bytes = input[1] % 4 == 0 ? room.size() : input[1];
    const FrameHeader header{static_cast<FrameHeader::Kind>(kind),
                             input[0] < 60 ? bytes : 0,
                             input[2] < 200 ? number++ : input[2] % 16,
                             input[3] / 100U,
                             input[3] / 200U,
                             {}};
    std::string frame(sizeof(header) + header.bytes, 'x');
    std::memcpy(frame.data(), &header, sizeof(header));
    const size_t cut = input[4] % frame.size();
    for (const std::string& part : {frame.substr(0, cut), frame.substr(cut)}) {
      send(peer.get(), part.data(), part.size(), MSG_NOSIGNAL);
      if (const sccl::Message* const message = connection.Peek({{}, room})) {
        CHECK_LE(message->data.size(), kCapacity);
        CHECK(std::ranges::all_of(message->data, [](std::byte b) { return b == std::byte{'x'}; }));
        if (input[4] % 2 == 0) connection.Consume();
      }
      if (input[3] % 2 == 0 && connection.CanSend()) {
        connection.Send({}, std::as_bytes(input.first(5)), sccl::Link::Hold::kLend);
      }
      if (input[3] % 3 == 0) connection.Reclaim();
      if (input[3] % 5 == 0) connection.Service();
    }
  }
  return 0;
}
