// NVLinks, from NVIDIA's management library, which comes with the driver.

#include <dlfcn.h>

#include <algorithm>

#include "sccl/debug/log.h"
#include "sccl/topo/gpu_links.h"

namespace sccl {
namespace {

// The little of nvml.h that is used. Its enums are ints, and 0 is success.
struct Nvml {
  static constexpr int kRemoteGpu = 0, kRemoteSwitch = 2;
  // NVML refuses a link that the GPU lacks, so this need only be no less than its own limit.
  static constexpr unsigned kMaxLinks = 64;

  struct PciInfo {
    char legacy_bus_id[16];
    unsigned domain, bus, device, device_id, subsystem_id;
    char bus_id[32];
  };

  // The library stays loaded: the program may be using it too.
  bool Load(const char* library) {
    void* const handle = dlopen(library, RTLD_NOW | RTLD_LOCAL);
    const auto find = [&]<class Function>(const char* name, Function& function) {
      function = reinterpret_cast<Function>(dlsym(handle, name));
      return function != nullptr;
    };
    return handle != nullptr && find("nvmlInit_v2", init) && find("nvmlShutdown", shutdown) &&
           find("nvmlDeviceGetHandleByPciBusId_v2", open) &&
           find("nvmlDeviceGetNvLinkState", state) &&
           find("nvmlDeviceGetNvLinkRemoteDeviceType", remote_type) &&
           find("nvmlDeviceGetNvLinkRemotePciInfo_v2", remote_pci);
  }

  void AddPorts(const std::string& gpu, std::vector<GpuPort>& ports) const {
    void* device = nullptr;
    if (open(gpu.c_str(), &device) != 0) return;  // Such as one that a container hides.
    for (unsigned link = 0; link < kMaxLinks; ++link) {
      int active = 0, type = 0;
      if (state(device, link, &active) != 0 || active == 0) continue;
      if (remote_type(device, link, &type) != 0) continue;
      if (type == kRemoteSwitch) ports.push_back({GpuLink::Kind::kNvSwitch, gpu, ""});
      if (PciInfo pci{}; type == kRemoteGpu && remote_pci(device, link, &pci) == 0) {
        ports.push_back({GpuLink::Kind::kNvLink, gpu, BusId(pci.domain, pci.bus, pci.device, 0)});
      }
    }
  }

  int (*init)();
  int (*shutdown)();
  int (*open)(const char* bus_id, void** device);
  int (*state)(void* device, unsigned link, int* active);
  int (*remote_type)(void* device, unsigned link, int* type);
  int (*remote_pci)(void* device, unsigned link, PciInfo* pci);
};

bool IsNvidiaGpu(const PciDevice& device) {
  return device.kind == PciDevice::Kind::kGpu && device.vendor == PciDevice::kNvidia;
}

}  // namespace

std::vector<GpuPort> ReadNvLinks(std::span<const PciDevice> devices, const char* library) {
  std::vector<GpuPort> ports;
  if (std::ranges::none_of(devices, IsNvidiaGpu)) return ports;
  Nvml nvml{};
  if (!nvml.Load(library)) {
    const char* const why = dlerror();
    SCCL_INFO(kLogTopo, "cannot load NVML: %s; assuming no NVLink", why != nullptr ? why : library);
    return ports;
  }
  if (const int error = nvml.init(); error != 0) {
    SCCL_INFO(kLogTopo, "nvmlInit failed with error %d; assuming no NVLink", error);
    return ports;
  }
  for (const PciDevice& device : devices) {
    if (IsNvidiaGpu(device)) nvml.AddPorts(device.bus_id, ports);
  }
  nvml.shutdown();  // NVML counts its users.
  return ports;
}

}  // namespace sccl
