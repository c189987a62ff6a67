#include "sccl/bootstrap/launcher/pmi_client.h"

#include <map>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "sccl/core/status.h"

namespace sccl {
namespace {

constexpr size_t kMaxLineBytes = 8192;
constexpr int kMaxEarlierTexts = 1 << 16;
// A value can hold no space or equals sign and cannot be empty, so it is this and then Base64.
constexpr std::string_view kValuePrefix = "b";

struct Reply {
  bool ok() { return words["rc"].empty() || words["rc"] == "0"; }

  std::map<std::string, std::string> words;
};

// Fails unless the reply is of the `expected` kind.
absl::StatusOr<Reply> Ask(const Conversation& server, std::string_view request,
                          std::string_view expected) {
  SCCL_RETURN_IF_ERROR(server.Send(absl::StrCat("cmd=", request, "\n")));
  SCCL_ASSIGN_OR_RETURN(const std::string line, server.ReceiveLine(kMaxLineBytes));
  Reply reply;
  for (const std::string_view word : absl::StrSplit(line, ' ', absl::SkipEmpty())) {
    reply.words.insert(
        std::pair<std::string, std::string>(absl::StrSplit(word, absl::MaxSplits('=', 1))));
  }
  if (reply.words["cmd"] == expected) return reply;
  // The rest of the line may hold the job's secret.
  return server.Unexpected(
      absl::StrCat("\"", absl::CHexEscape(reply.words["cmd"].substr(0, 40)), "\" for ", expected));
}

// Also fails if the server refuses.
absl::StatusOr<Reply> Demand(const Conversation& server, std::string_view request,
                             std::string_view expected) {
  SCCL_ASSIGN_OR_RETURN(Reply reply, Ask(server, request, expected));
  if (reply.ok()) return reply;
  return server.Unexpected(absl::StrCat("a refusal in ", expected, ": ",
                                        absl::CHexEscape(reply.words["msg"].substr(0, 80))));
}

absl::Status Barrier(Conversation& server) {
  server.WaitFor("all ranks");
  return Demand(server, "barrier_in", "barrier_out").status();
}

}  // namespace

std::string PmiClient::NextEntry() const {
  return absl::StrCat("kvsname=", space_, " key=sccl-", next_);
}

absl::Status PmiClient::Introduce(Conversation& server) {
  SCCL_RETURN_IF_ERROR(
      Demand(server, "init pmi_version=1 pmi_subversion=1", "response_to_init").status());
  SCCL_ASSIGN_OR_RETURN(Reply name, Demand(server, "get_my_kvsname", "my_kvsname"));
  space_ = name.words["kvsname"];
  if (space_.empty()) return server.Unexpected("no name for the job");
  // An entry cannot be replaced, so skip those of earlier programs. The barrier keeps rank 0 from
  // adding one before all have counted.
  for (; next_ < kMaxEarlierTexts; ++next_) {
    SCCL_ASSIGN_OR_RETURN(Reply entry, Ask(server, "get " + NextEntry(), "get_result"));
    if (!entry.ok()) return Barrier(server);
  }
  return server.Unexpected("a value for every key");
}

absl::StatusOr<std::string> PmiClient::Share(Conversation& server, int rank,
                                             const std::string& text) {
  if (space_.empty()) SCCL_RETURN_IF_ERROR(Introduce(server));
  const std::string entry = NextEntry();
  ++next_;
  if (rank == 0) {
    const std::string put =
        absl::StrCat("put ", entry, " value=", kValuePrefix, absl::WebSafeBase64Escape(text));
    SCCL_RETURN_IF_ERROR(Demand(server, put, "put_result").status());
  }
  SCCL_RETURN_IF_ERROR(Barrier(server));
  if (rank == 0) return text;
  SCCL_ASSIGN_OR_RETURN(Reply reply, Demand(server, "get " + entry, "get_result"));
  std::string_view value = reply.words["value"];
  std::string posted;
  if (!absl::ConsumePrefix(&value, kValuePrefix) || !absl::WebSafeBase64Unescape(value, &posted)) {
    return server.Unexpected("a value that rank 0 did not put");
  }
  return posted;
}

absl::Status PmiClient::Finalize(const Conversation& server) {
  return Demand(server, "finalize", "finalize_ack").status();
}

}  // namespace sccl
