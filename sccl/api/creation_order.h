// Starts a communicator's creation as its configuration and the open group ask.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "sccl/api/sccl.h"
#include "sccl/comm/communicator.h"

namespace sccl::api {

// The blueprint's name, settings and blocking mode. Without a `config`, a child has its `parent`'s
// settings and mode.
absl::StatusOr<Blueprint> ReadConfig(const scclConfig_t* config, const Communicator* parent);

struct Order {
  std::function<absl::StatusOr<std::shared_ptr<Communicator>>(Blueprint)> make;
  // Orders with one non-empty key would meet under one name, and so run one after the other.
  std::string key = {};
  // For a rank that takes part but is left out: the parent's handle, which the caller is using.
  scclComm_t left_out_of = nullptr;
};

// Sets `*result`. Returns the creation's status if it has run, and otherwise OK or, for a
// non-blocking one, sets `in_progress`.
absl::Status StartCreation(Blueprint blueprint, Order order, scclComm_t* result, bool& in_progress);

// Checks a call's own arguments, given the parent, and returns the order: one with no `make` if
// this rank has no part in it.
using ChildPlan = absl::FunctionRef<absl::StatusOr<Order>(const std::shared_ptr<Communicator>&)>;

// The body of a call that makes a communicator from `comm`, which holds `parent`. Reports its
// error.
scclResult_t CreateFromParent(std::string_view where, scclComm_t comm,
                              const absl::StatusOr<std::shared_ptr<Communicator>>& parent,
                              scclComm_t* newcomm, const scclConfig_t* config, ChildPlan plan);

}  // namespace sccl::api
