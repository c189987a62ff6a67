// The kernel on the stand-in's CPU threads.

#include "sccl/device/stand_in.h"
#include "sccl/probe/gpu/scan.h"

namespace sccl::probe {
namespace {

struct CpuThread : device::StandInThread {
  void Sync() const { SyncAny(false); }
};

constexpr device::StandInKernel kScanBuffer = [](const device::StandInThread& thread,
                                                 const void* parameter) {
  RunScan(CpuThread{thread}, *static_cast<const Scan*>(parameter),
          static_cast<Summary*>(thread.shared_memory()));
};

[[gnu::constructor]] void Install() { scan_kernel = &kScanBuffer; }

}  // namespace
}  // namespace sccl::probe
