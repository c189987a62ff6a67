#include "cli/doctor/checkup.h"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "absl/strings/str_cat.h"
#include "sccl/alg/registry.h"
#include "sccl/config/settings.h"
#include "sccl/device/runtime.h"
#include "sccl/dfx/archive.h"
#include "sccl/os/remote_memory.h"
#include "sccl/os/shared_memory.h"
#include "sccl/topo/interfaces.h"
#include "sccl/topo/pci.h"

namespace sccl::cli {
namespace {

Check CheckSharedMemory() {
  constexpr size_t kBytes = size_t{64} << 20;
  const absl::StatusOr<Fd> file = CreateMemoryFile("sccl", kBytes);
  const absl::Status status =
      file.ok() ? Mapping::Map(file->get(), 0, kBytes).status() : file.status();
  if (status.ok()) return {"shared memory", "64 MiB can be created and mapped"};
  return {"shared memory", std::string(status.message()),
          "allow memfd_create, and raise `ulimit -f` and `ulimit -v`"};
}

// Whether the process that sends its address over `line` can be read.
bool ReadsSibling(int line) {
  RemoteProcess sibling;
  return read(line, &sibling, sizeof(sibling)) == sizeof(sibling) &&
         ReadRemote(sibling, 0, nullptr, 0).ok();
}

// Between siblings, as ranks are. With `as_sccl_run`, they name their parent as that command's do.
bool SiblingsCanRead(bool as_sccl_run) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data()) != 0) return false;
  const int owner = fork();
  if (owner == 0) {
    close(ends[1]);
    if (as_sccl_run) AllowReadsFromDescendantsOf(getppid());
    RemoteProcess self = ThisProcess();
    _exit(write(ends[0], &self, sizeof(self)) > 0 && read(ends[0], &self, 1) == 0 ? 0 : 1);
  }
  close(ends[0]);
  const int reader = fork();
  if (reader == 0) _exit(ReadsSibling(ends[1]) ? 0 : 1);
  close(ends[1]);
  int status = -1;
  if (reader > 0) waitpid(reader, &status, 0);
  if (owner > 0) waitpid(owner, nullptr, 0);
  return status == 0;
}

Check CheckPeerReads() {
  if (SiblingsCanRead(/*as_sccl_run=*/false))
    return {"peer reads", "ranks can read each other's memory"};
  if (SiblingsCanRead(/*as_sccl_run=*/true)) {
    return {"peer reads", "ranks can read each other's memory only under `sccl run`",
            "with another launcher, take large buffers from scclMemAlloc, or set the sysctl "
            "kernel.yama.ptrace_scope to 0"};
  }
  return {"peer reads", "process_vm_readv is refused, so ranks copy large buffers twice",
          "take large buffers from scclMemAlloc, or allow that call in the container"};
}

Check CheckDescriptors() {
  // Two for each peer of this host, and room for the network and the program.
  const rlim_t wanted = std::max<rlim_t>(1024, 256 + 3 * sysconf(_SC_NPROCESSORS_ONLN));
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  return {
      "limits", absl::StrCat(limit.rlim_cur, " open files"),
      limit.rlim_cur >= wanted ? "" : absl::StrCat("raise `ulimit -n` to ", wanted, " or more")};
}

Check CheckLockedMemory() {
  rlimit limit{};
  getrlimit(RLIMIT_MEMLOCK, &limit);
  if (limit.rlim_cur == RLIM_INFINITY) return {"locked memory", "unlimited"};
  std::error_code absent;
  const bool has_rdma = !std::filesystem::is_empty("/sys/class/infiniband", absent) && !absent;
  return {"locked memory",
          absl::StrCat(limit.rlim_cur / 1024, " KiB",
                       has_rdma ? "" : ", and no RDMA device needs more"),
          has_rdma ? "set `ulimit -l unlimited` for RDMA" : ""};
}

Check CheckInterfaces(const Settings& settings) {
  const absl::StatusOr<std::vector<Interface>> usable = ChooseInterfaces(settings, {});
  if (!usable.ok())
    return {"interfaces", std::string(usable.status().message()),
            "correct SCCL_SOCKET_IFNAME or SCCL_IF_IP"};
  const Interface& best = usable->front();
  return {"interfaces", absl::StrCat("the first choice is ", best.name, ", ", best.address.Text()),
          best.name == "lo" ? "for a job of several hosts, bring up an interface that reaches them"
                            : ""};
}

Check CheckGpus() {
  const auto fitted =
      std::ranges::count(PciDevices::Get().all(), PciDevice::Kind::kGpu, &PciDevice::kind);
  const absl::StatusOr<device::Runtime*> runtime = device::GetRuntime();
  const absl::StatusOr<int> usable = runtime.ok() ? (*runtime)->DeviceCount() : runtime.status();
  if (usable.value_or(0) > 0) return {"GPU", absl::StrCat(*usable, " usable")};
  if (fitted == 0) return {"GPU", "none"};
  return {"GPU",
          absl::StrCat(fitted, " fitted, but none is usable", usable.ok() ? "" : ": ",
                       usable.status().message()),
          runtime.ok() ? "check the driver, and the variables that hide devices"
                       : "build with --config=rocm or --config=cuda"};
}

Check CheckRecords(const Settings& settings) {
  const std::string directory = RecordDirectory(settings.record_directory);
  if (directory.empty() || !settings.task_records) return {"records", "none are saved"};
  const size_t saved = ListRecords(directory).value_or(std::vector<std::string>()).size();
  return {"records", absl::StrCat(saved, " saved in ", directory,
                                  saved == 0 ? "" : "; `sccl doctor --last` reads the latest")};
}

}  // namespace

std::vector<Check> CheckMachine() {
  const absl::StatusOr<Settings> loaded = LoadSettings(AlgorithmNames());
  const Settings settings = loaded.value_or(Settings());
  return {loaded.ok()
              ? Check{"settings", "valid"}
              : Check{"settings", std::string(loaded.status().message()), "correct or unset it"},
          CheckSharedMemory(),
          CheckPeerReads(),
          CheckDescriptors(),
          CheckLockedMemory(),
          CheckInterfaces(settings),
          CheckGpus(),
          CheckRecords(settings)};
}

}  // namespace sccl::cli
