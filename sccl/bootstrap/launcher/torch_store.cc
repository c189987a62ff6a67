// The store outlives programs and restarts, and keeps what they wrote. No number that the ranks
// know tells their attempt from earlier ones: each host's agent counts only its own restarts, and
// none counts a change of members. So every Share is a roll call under a fresh name:
//
//   1. Each reader draws a ticket from a counter.
//   2. Rank 0 answers every unanswered ticket with the name.
//   3. Each reader reports present under the name.
//   4. Once all have, rank 0 posts the text under the name.

#include "sccl/bootstrap/launcher/torch_store.h"

#include <netinet/tcp.h>
#include <poll.h>

#include <list>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "sccl/bootstrap/launcher/conversation.h"
#include "sccl/bootstrap/launcher/torch_client.h"
#include "sccl/bootstrap/launcher/variable.h"
#include "sccl/core/status.h"
#include "sccl/os/private_fd.h"
#include "sccl/os/process.h"

namespace sccl {
namespace {

struct Connection {
  Address address;
  PrivateFd socket;
};

// Calls all of the host's addresses at once, so that a silent one delays nothing. The agent has
// used the store before it starts a rank, so a refusal is final.
absl::StatusOr<Connection> Connect(const std::string& host, uint16_t port,
                                   const Noticeboard::Interruption& interruption) {
  SCCL_ASSIGN_OR_RETURN(const std::vector<Address> addresses, Address::Resolve(host, port));
  std::list<Connection> calls;
  for (const Address& address : addresses) {
    const auto open = [&] {
      return socket(address.family(), SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    };
    calls.push_back({address, PrivateFd::Open(open)});
  }
  const std::string store =
      absl::StrCat("torchrun's store on ", absl::CHexEscape(host), ", port ", port);
  std::string failures;
  while (true) {
    for (auto call = calls.begin(); call != calls.end();) {
      const int fd = call->socket.get();
      if (connect(fd, call->address.get(), call->address.length()) == 0 || errno == EISCONN) {
        const int on = 1;
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on));
        return std::move(*call);
      }
      if (const int error = errno; error == EINPROGRESS || error == EALREADY) {
        ++call;
      } else {
        absl::StrAppend(&failures, "; ", SystemError(call->address.Text(), error).message());
        call = calls.erase(call);
      }
    }
    if (calls.empty())
      return absl::UnavailableError(absl::StrCat("cannot reach ", store, failures));
    SCCL_RETURN_IF_ERROR(
        Conversation(calls.front().socket.get(), store, interruption).Pause(POLLOUT));
  }
}

// Step 2.
absl::Status AnswerTickets(const Conversation& store, const TorchClient& client,
                           const std::string& name) {
  constexpr int64_t kMaxUnanswered = 1 << 20;
  SCCL_ASSIGN_OR_RETURN(const int64_t answered, client.Add("answered", 0));
  SCCL_ASSIGN_OR_RETURN(const int64_t drawn, client.Add("tickets", 0));
  if (answered < 0 || drawn < answered || drawn - answered > kMaxUnanswered) {
    return store.Unexpected("impossible counts");
  }
  for (int64_t ticket = drawn; ticket > answered; --ticket) {
    SCCL_RETURN_IF_ERROR(client.Set(absl::StrCat("ticket/", ticket), name));
  }
  return client.Add("answered", drawn - answered).status();
}

absl::Status Post(Conversation& store, const TorchClient& client, int ranks,
                  const std::string& text) {
  const std::string name = absl::StrCat(absl::Hex(RandomWord()));
  for (int rank = 1; rank < ranks;) {
    store.WaitFor(absl::StrCat("rank ", rank));
    SCCL_ASSIGN_OR_RETURN(const bool present, client.Has(absl::StrCat(name, "/", rank)));
    if (present) {
      ++rank;
    } else {
      SCCL_RETURN_IF_ERROR(AnswerTickets(store, client, name));
      SCCL_RETURN_IF_ERROR(store.Pause());
    }
  }
  SCCL_RETURN_IF_ERROR(client.Set(name, text));
  return client.Has(name).status();
}

absl::StatusOr<std::string> Read(Conversation& store, const TorchClient& client, int rank) {
  SCCL_ASSIGN_OR_RETURN(const int64_t ticket, client.Add("tickets", 1));
  store.WaitFor("rank 0");
  SCCL_ASSIGN_OR_RETURN(const std::string name, client.Get(absl::StrCat("ticket/", ticket)));
  SCCL_RETURN_IF_ERROR(client.Set(absl::StrCat(name, "/", rank), "present"));
  store.WaitFor("all ranks");
  return client.Get(name);
}

class TorchStore final : public Noticeboard {
 public:
  TorchStore(Job job, std::string host, uint16_t port)
      : job_(std::move(job)), host_(std::move(host)), port_(port) {}

  std::optional<Address> landmark() const override {
    if (answered_) return answered_;
    const auto impatience = GiveUpAfter(absl::Seconds(5));
    if (auto connection = Connect(host_, port_, impatience); connection.ok()) {
      answered_ = connection->address;
      spare_ = std::move(connection->socket);
    }
    return answered_;
  }

  absl::StatusOr<std::string> Share(const std::string& text,
                                    const Interruption& interruption) override {
    // An interrupted request would leave its reply behind, so a connection serves one Share.
    PrivateFd socket = std::exchange(spare_, {});
    if (!socket.valid()) {
      SCCL_ASSIGN_OR_RETURN(Connection connection, Connect(host_, port_, interruption));
      answered_ = connection.address;
      socket = std::move(connection.socket);
    }
    Conversation store(socket.get(), "torchrun's store at " + answered_->Text(), interruption);
    const TorchClient client(store, absl::StrCat("/sccl/", job_.identity, "/"));
    SCCL_RETURN_IF_ERROR(client.Introduce());
    if (job_.rank != 0) return Read(store, client, job_.rank);
    SCCL_RETURN_IF_ERROR(Post(store, client, job_.size, text));
    return text;
  }

 private:
  const Job job_;
  const std::string host_;
  const uint16_t port_;
  mutable PrivateFd spare_;  // From landmark(). A store logs a connection that closes unused.
  mutable std::optional<Address> answered_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Noticeboard>> OpenTorchStore(const Job& job) {
  int port = 0;
  if (!absl::SimpleAtoi(Variable("MASTER_PORT"), &port) || port < 1 || port > UINT16_MAX) {
    return absl::InvalidArgumentError("MASTER_PORT is not a port from 1 to 65535");
  }
  return std::make_unique<TorchStore>(
      job, job.spans_hosts ? job.meeting_host : std::string(Variable("MASTER_ADDR")), port);
}

}  // namespace sccl
