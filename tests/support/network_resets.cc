#include "tests/support/network_resets.h"

#include <linux/inet_diag.h>
#include <linux/netlink.h>
#include <linux/sock_diag.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <random>
#include <vector>

#include "sccl/core/status.h"
#include "sccl/os/fd.h"

namespace sccl::test {
namespace {

Fd OpenDiagnostics() {
  return Fd(socket(AF_NETLINK, SOCK_DGRAM | SOCK_CLOEXEC, NETLINK_SOCK_DIAG));
}

// Returns the connections that the kernel lists before it ends its answer.
absl::StatusOr<std::vector<inet_diag_msg>> Ask(const Fd& kernel, uint16_t type, uint16_t flags,
                                               uint8_t family, const inet_diag_sockid& id) {
  const struct {
    nlmsghdr header;
    inet_diag_req_v2 body;
  } request = {{sizeof(request), type, static_cast<uint16_t>(NLM_F_REQUEST | flags), 0, 0},
               {family, IPPROTO_TCP, 0, 0, 1 << TCP_ESTABLISHED, id}};
  if (send(kernel.get(), &request, sizeof(request), 0) < 0) return SystemError("sock_diag");
  std::vector<inet_diag_msg> connections;
  alignas(nlmsghdr) std::array<char, 32768> buffer;
  while (true) {
    ssize_t left = recv(kernel.get(), buffer.data(), buffer.size(), 0);
    if (left < 0) return SystemError("sock_diag");
    for (auto* reply = reinterpret_cast<nlmsghdr*>(buffer.data()); NLMSG_OK(reply, left);
         reply = NLMSG_NEXT(reply, left)) {
      if (reply->nlmsg_type == SOCK_DIAG_BY_FAMILY) {
        connections.push_back(*static_cast<const inet_diag_msg*>(NLMSG_DATA(reply)));
        continue;
      }
      const int error = -*static_cast<const int*>(NLMSG_DATA(reply));
      if (error == 0) return connections;
      return absl::ErrnoToStatus(error == ESTALE ? ENOENT : error, "sock_diag");
    }
  }
}

bool StaysOnHost(const inet_diag_msg& connection) {
  return std::ranges::equal(connection.id.idiag_src, connection.id.idiag_dst);
}

}  // namespace

absl::Status CheckResetsWork() {
  const absl::Status status = Ask(OpenDiagnostics(), SOCK_DESTROY, NLM_F_ACK, AF_INET, {}).status();
  if (absl::IsNotFound(status)) return absl::OkStatus();
  return absl::UnavailableError("the kernel cannot abort connections: " + status.ToString());
}

absl::StatusOr<int> ResetConnections(std::optional<uint64_t> seed) {
  const Fd kernel = OpenDiagnostics();
  std::vector<inet_diag_msg> connections;
  for (const uint8_t family : {AF_INET, AF_INET6}) {
    SCCL_ASSIGN_OR_RETURN(const auto listed,
                          Ask(kernel, SOCK_DIAG_BY_FAMILY, NLM_F_DUMP, family, {}));
    std::ranges::remove_copy_if(listed, std::back_inserter(connections), StaysOnHost);
  }
  if (seed) std::ranges::shuffle(connections, std::mt19937_64(*seed));
  int count = 0;
  for (const inet_diag_msg& connection : connections) {
    const absl::Status status =
        Ask(kernel, SOCK_DESTROY, NLM_F_ACK, connection.idiag_family, connection.id).status();
    if (absl::IsNotFound(status)) continue;  // It has closed since.
    SCCL_RETURN_IF_ERROR(status);
    ++count;
    if (seed) break;
  }
  return count;
}

}  // namespace sccl::test
