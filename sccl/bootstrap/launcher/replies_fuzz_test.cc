#include <sys/socket.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <string_view>

#include "sccl/bootstrap/launcher/conversation.h"
#include "sccl/bootstrap/launcher/pmi_client.h"
#include "sccl/bootstrap/launcher/torch_client.h"
#include "sccl/os/fd.h"

namespace sccl {
namespace {

// `talk` gets a server that sends `replies` and no more. A text cannot be longer than they are, and
// an error is one printable line.
template <class Talk>
void Check(std::string_view replies, Talk talk) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0) std::abort();
  const Fd ours(ends[0]);
  const Fd theirs(ends[1]);
  send(theirs.get(), replies.data(), replies.size(), MSG_DONTWAIT);
  shutdown(theirs.get(), SHUT_WR);
  const Noticeboard::Interruption at_once = [] { return absl::AbortedError("would wait"); };
  Conversation server(ours.get(), "the server", at_once);
  const absl::StatusOr<std::string> text = talk(server);
  const auto printable = [](char c) { return c >= ' ' && c <= '~'; };
  if (text.ok() ? text->size() > replies.size()
                : !std::ranges::all_of(text.status().message(), printable)) {
    std::abort();
  }
}

}  // namespace
}  // namespace sccl

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view replies(reinterpret_cast<const char*>(data), size);
  sccl::Check(replies,
              [](sccl::Conversation& server) { return sccl::PmiClient().Share(server, 1, ""); });
  sccl::Check(replies, [](const sccl::Conversation& server) {
    const sccl::TorchClient client(server, "/");
    client.Add("a", 1).IgnoreError();
    client.Has("b").IgnoreError();
    return client.Get("c");
  });
  return 0;
}
