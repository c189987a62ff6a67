#include "sccl/transport/fabric/fabric.h"

#include <utility>
#include <vector>

#include "sccl/core/status.h"
#include "sccl/debug/log.h"
#include "sccl/transport/fabric/discovery.h"
#include "sccl/transport/fabric/hub.h"
#include "sccl/transport/fabric/library.h"
#include "sccl/transport/fabric/rail.h"
#include "sccl/transport/fabric/rdma_link.h"

namespace sccl {

absl::StatusOr<std::unique_ptr<Fabric>> Fabric::Open(const Options& options) {
  if (!options.allow_software && !fabric::HasRdmaDevice()) {
    return absl::UnavailableError("there is no RDMA device in /dev");
  }
  const auto load = [] {
    const fabric::SignalGuard guard;
    return fabric::Library::Load();
  };
  SCCL_ASSIGN_OR_RETURN(const fabric::Library library, load());
  return Open(options, library);
}

absl::StatusOr<std::unique_ptr<Fabric>> Fabric::Open(const Options& options,
                                                     const fabric::Library& library) {
  const fabric::SignalGuard guard;
  SCCL_ASSIGN_OR_RETURN(std::vector<fabric::Info> nics, fabric::FindNics(library, options));
  std::vector<std::unique_ptr<fabric::Rail>> rails;
  for (fabric::Info& nic : nics) {
    SCCL_INFO(kLogNet, "opening %s with libfabric's %s", nic->domain_attr->name,
              nic->fabric_attr->prov_name);
    SCCL_ASSIGN_OR_RETURN(rails.emplace_back(), fabric::Rail::Open(library, std::move(nic)));
  }
  auto hub = std::make_unique<fabric::Hub>(std::move(rails),
                                           fabric::Channel::Retry{options.retry, options.patience});
  SCCL_RETURN_IF_ERROR(hub->TestRails());
  return std::unique_ptr<Fabric>(new Fabric(std::move(hub)));
}

Fabric::Fabric(std::unique_ptr<fabric::Hub> hub) : hub_(std::move(hub)) {}

Fabric::~Fabric() {
  const fabric::SignalGuard guard;  // A provider may put back handlers that it saved.
  hub_.reset();
}

std::string Fabric::provider() const { return hub_->rails()[0]->info().fabric_attr->prov_name; }

double Fabric::bytes_per_second() const {
  double total = 0;
  for (const auto& rail : hub_->rails()) total += fabric::BytesPerSecond(rail->info());
  return total;
}

std::unique_ptr<RemoteLink> Fabric::MakeLink(RemoteLink& companion, size_t capacity,
                                             std::function<void(const absl::Status&)> on_failure) {
  return std::make_unique<fabric::RdmaLink>(*hub_, companion, capacity, std::move(on_failure));
}

}  // namespace sccl
