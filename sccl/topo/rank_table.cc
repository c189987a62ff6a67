#include "sccl/topo/rank_table.h"

#include <algorithm>
#include <climits>
#include <cstdint>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "sccl/config/host_port.h"
#include "sccl/config/json.h"
#include "sccl/config/settings.h"
#include "sccl/core/status.h"

namespace sccl {
namespace {

// Values that must be unique, and where each was first given.
class Claims {
 public:
  absl::Status Add(std::string_view value, const JsonField& field, std::string_view rule) {
    const auto [first, is_new] = paths_.emplace(value, field.path());
    if (is_new) return absl::OkStatus();
    return field.Expected(absl::StrCat(rule, ", but ", first->second, " has it too"));
  }

 private:
  absl::flat_hash_map<std::string, std::string> paths_;
};

absl::StatusOr<std::string> ReadName(const JsonField& field) {
  std::string name = field.Text();
  if (name.empty() || name.size() > kMaxIdBytes ||
      !std::ranges::all_of(name, absl::ascii_isprint)) {
    return field.Expected(
        absl::StrCat("a name of 1 to ", kMaxIdBytes, " printable ASCII characters"));
  }
  return name;
}

absl::Status CheckHeader(const JsonField& root) {
  SCCL_RETURN_IF_ERROR(root.CheckObject());
  if (!absl::EqualsIgnoreCase(root["status"].Text(), "completed")) {
    return root["status"].Expected(R"("completed", which says that the table is ready)");
  }
  const std::string version = root["version"].Text();
  if (version != "1.0" && version != "1.2") return root["version"].Expected("1.0 or 1.2");
  if (version == "1.0" && root["super_pod_list"].present()) {
    return root["version"].Expected("1.2 in a table with a super_pod_list");
  }
  return absl::OkStatus();
}

class Reader {
 public:
  absl::StatusOr<std::vector<RankTable::Rank>> Read(const JsonField& root) && {
    SCCL_RETURN_IF_ERROR(CheckHeader(root));
    SCCL_RETURN_IF_ERROR(ReadServers(root));
    if (root["super_pod_list"].present()) SCCL_RETURN_IF_ERROR(ReadPods(root["super_pod_list"]));
    for (const Server& server : servers_) {
      for (const JsonField& device : server.devices) SCCL_RETURN_IF_ERROR(ReadRank(server, device));
    }
    return std::move(ranks_);
  }

 private:
  struct Server {
    JsonField field;
    std::string name;
    std::vector<JsonField> devices;
    std::string pod = {};
  };

  absl::Status ReadServers(const JsonField& root) {
    SCCL_ASSIGN_OR_RETURN(const std::vector<JsonField> servers, root["server_list"].Objects());
    const JsonField count = root["server_count"];
    if ((count.present() || root["version"].Text() == "1.0") &&
        !count.Whole(std::ssize(servers), std::ssize(servers)).ok()) {
      return count.Expected(absl::StrCat(servers.size(), ", the length of server_list"));
    }
    Claims names;
    for (const JsonField& server : servers) {
      SCCL_ASSIGN_OR_RETURN(std::string name, ReadName(server["server_id"]));
      SCCL_RETURN_IF_ERROR(names.Add(name, server["server_id"], "a name of its own"));
      SCCL_ASSIGN_OR_RETURN(std::vector<JsonField> devices, server["device"].Objects());
      rank_count_ += std::ssize(devices);
      servers_.push_back({server, std::move(name), std::move(devices)});
    }
    return absl::OkStatus();
  }

  absl::Status ReadPods(const JsonField& list) {
    absl::flat_hash_map<std::string, Server*> by_name;
    for (Server& server : servers_) by_name[server.name] = &server;
    SCCL_ASSIGN_OR_RETURN(const std::vector<JsonField> pods, list.Objects());
    Claims names, placed;
    for (const JsonField& pod : pods) {
      SCCL_ASSIGN_OR_RETURN(const std::string name, ReadName(pod["super_pod_id"]));
      SCCL_RETURN_IF_ERROR(names.Add(name, pod["super_pod_id"], "a name of its own"));
      SCCL_ASSIGN_OR_RETURN(const std::vector<JsonField> members, pod["server_list"].Objects());
      for (const JsonField& member : members) {
        const JsonField id = member["server_id"];
        const auto server = by_name.find(id.Text());
        if (server == by_name.end()) return id.Expected("a server_id of the main server_list");
        SCCL_RETURN_IF_ERROR(placed.Add(id.Text(), id, "each server in one pod only"));
        server->second->pod = name;
      }
    }
    const auto left_out = std::ranges::find(servers_, "", &Server::pod);
    if (left_out == servers_.end()) return absl::OkStatus();
    return left_out->field["server_id"].Expected("a server that super_pod_list puts in a pod");
  }

  absl::Status ReadRank(const Server& server, const JsonField& device) {
    // As many different numbers below the count as there are devices leave no gap.
    SCCL_ASSIGN_OR_RETURN(const int64_t number, device["rank_id"].Whole(0, rank_count_ - 1));
    SCCL_RETURN_IF_ERROR(
        rank_ids_.Add(absl::StrCat(number), device["rank_id"], "a rank of its own"));
    RankTable::Rank rank;
    rank.host = server.name;
    rank.pod = server.pod;
    SCCL_ASSIGN_OR_RETURN(rank.device, device["device_id"].Whole(0, INT_MAX));
    if (const JsonField field = device["super_device_id"]; field.present() && !rank.pod.empty()) {
      SCCL_ASSIGN_OR_RETURN(const int64_t id, field.Whole(0, UINT32_MAX));
      SCCL_RETURN_IF_ERROR(pod_devices_.Add(absl::StrCat(id, " ", rank.pod), field,
                                            "a number of its own in the pod"));
    }
    const JsonField host_ip = server.field["host_ip"];
    SCCL_ASSIGN_OR_RETURN(rank.host_address, ReadAddress(host_ip, device["host_port"]));
    SCCL_ASSIGN_OR_RETURN(rank.device_address,
                          ReadDataAddress(device["device_ip"], device["device_port"]));
    SCCL_ASSIGN_OR_RETURN(rank.backup_address, ReadDataAddress(device["backup_device_ip"],
                                                               device["backup_device_port"]));
    if (number == 0 && servers_.size() > 1 &&
        (!rank.host_address || rank.host_address->port() == 0)) {
      return (rank.host_address ? device["host_port"] : host_ip)
          .Expected(
              "a host_ip and a host_port for rank 0, where the ranks of several servers meet");
    }
    ranks_.resize(rank_count_);
    ranks_[number] = std::move(rank);
    return absl::OkStatus();
  }

  absl::StatusOr<std::optional<Address>> ReadAddress(const JsonField& ip, const JsonField& port) {
    int64_t number = 0;
    if (port.present()) {
      SCCL_ASSIGN_OR_RETURN(number, port.Whole(1, UINT16_MAX));
    }
    if (!ip.present()) return std::nullopt;
    const std::optional<Address> bare = ParseReachableAddress(ip.Text());
    if (!bare) return ip.Expected(kReachableAddress);
    const Address address = bare->WithPort(number);
    if (number != 0) {
      SCCL_RETURN_IF_ERROR(
          endpoints_.Add(address.Text(), port, "a port of its own on " + bare->Text()));
    }
    return address;
  }

  absl::StatusOr<std::optional<Address>> ReadDataAddress(const JsonField& ip,
                                                         const JsonField& port) {
    SCCL_ASSIGN_OR_RETURN(std::optional<Address> address, ReadAddress(ip, port));
    if (!address) return address;
    if (!first_data_address_) first_data_address_ = {address->family(), ip.path()};
    const auto& [family, path] = *first_data_address_;
    if (address->family() == family) return address;
    return ip.Expected(
        absl::StrCat("an ", family == AF_INET ? "IPv4" : "IPv6", " address, as in ", path));
  }

  std::vector<Server> servers_;
  int64_t rank_count_ = 0;
  std::vector<RankTable::Rank> ranks_;
  Claims rank_ids_, pod_devices_, endpoints_;
  std::optional<std::pair<int, std::string>> first_data_address_;  // Its family and path.
};

std::string IdentityOf(const std::vector<RankTable::Rank>& ranks) {
  std::string text;
  for (const RankTable::Rank& rank : ranks) {
    absl::StrAppend(&text, rank.host, "\t", rank.pod, "\t", rank.device);
    for (const auto& address : {rank.host_address, rank.device_address, rank.backup_address}) {
      absl::StrAppend(&text, "\t", address ? address->Text() : "");
    }
    text += '\n';
  }
  return text;
}

}  // namespace

absl::StatusOr<RankTable> RankTable::Parse(std::string_view text) {
  SCCL_ASSIGN_OR_RETURN(const auto document, ParseJson(text));
  RankTable table;
  SCCL_ASSIGN_OR_RETURN(table.ranks, Reader().Read(JsonField(document)));
  table.identity = IdentityOf(table.ranks);
  return table;
}

absl::StatusOr<RankTable> RankTable::Load(const std::string& path) {
  const absl::StatusOr<std::string> text = ReadJsonText(path);
  absl::StatusOr<RankTable> table = text.ok() ? Parse(*text) : text.status();
  if (table.ok()) return table;
  return absl::InvalidArgumentError(absl::StrCat("rank table \"", absl::Utf8SafeCHexEscape(path),
                                                 "\": ", table.status().message()));
}

}  // namespace sccl
