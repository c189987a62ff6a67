// libfabric, loaded at run time.
#pragma once

#include <rdma/fabric.h>

#include <array>
#include <csignal>
#include <memory>
#include <mutex>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace sccl::fabric {

// The few exported functions that SCCL needs. All others are inline, and call through the objects
// that these return.
struct Library {
  // libfabric.so.1, which then stays loaded. Needs a SignalGuard.
  static absl::StatusOr<Library> Load();

  // "`what`: <the text of `error`>", for an error of either sign, or OK for 0.
  absl::Status Check(ssize_t error, std::string_view what) const;

  decltype(&fi_version) version = nullptr;
  decltype(&fi_getinfo) getinfo = nullptr;
  decltype(&fi_dupinfo) dupinfo = nullptr;
  decltype(&fi_freeinfo) freeinfo = nullptr;
  decltype(&fi_fabric) fabric = nullptr;
  decltype(&fi_strerror) strerror = nullptr;
};

using Info = std::unique_ptr<fi_info, decltype(&fi_freeinfo)>;

// Whether this process can see an RDMA device. Much quicker than asking libfabric.
bool HasRdmaDevice();

// Providers install signal handlers and start threads when they are loaded or opened. A guard puts
// all handlers back as it found them, and threads started under it block every signal.
class SignalGuard {
 public:
  SignalGuard();
  ~SignalGuard();

 private:
  std::lock_guard<std::mutex> only_one_;  // Another would mistake a provider's handlers for ours.
  sigset_t mask_{};
  std::array<struct sigaction, NSIG> actions_{};
};

}  // namespace sccl::fabric
