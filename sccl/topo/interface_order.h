// The rules of ChooseInterfaces, as a pure function.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "sccl/config/settings.h"
#include "sccl/topo/interfaces.h"

namespace sccl::topo_internal {

// Chooses from `all`, and ignores SCCL_IF_IP. `routed` is the source of the route to
// `hints.toward`. `distance`, from `hints.cpus`, is asked only where it can matter.
absl::StatusOr<std::vector<Interface>> OrderInterfaces(
    std::span<const Interface> all, const Settings& settings, const InterfaceHints& hints,
    const std::optional<Address>& routed, absl::FunctionRef<int(const Interface&)> distance);

// "this host has lo 127.0.0.1, eth0 10.0.0.1 (down)", for errors.
std::string ExistingInterfaces(std::span<const Interface> all);

}  // namespace sccl::topo_internal
