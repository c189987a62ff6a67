// NVML's binary interface, for a host whose GPUs are on the buses 0x1a to 0x1f of domain 1:
//
//   1a, 1b   joined by links 0, 1 and 3; link 2 is down, and link 4 goes to a CPU
//   1c, 1d   18 and 12 links to switches
//   1e       has no NVLink
//   1f       is hidden from this process

#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace {

constexpr int kSuccess = 0, kUninitialized = 1, kInvalidArgument = 2, kNotSupported = 3,
              kNoPermission = 4, kDriverNotLoaded = 9;

int users = 0;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int nvmlInit_v2() {
  if (std::getenv("FAKE_NVML_NO_DRIVER") != nullptr) return kDriverNotLoaded;
  ++users;
  return kSuccess;
}

int nvmlShutdown() { return users-- > 0 ? kSuccess : kUninitialized; }

int nvmlDeviceGetHandleByPciBusId_v2(const char* bus_id, uintptr_t* device) {
  if (users != 1) return kUninitialized;
  *device = std::strtoul(std::strchr(bus_id, ':') + 1, nullptr, 16);
  return *device == 0x1f ? kNoPermission : kSuccess;
}

int nvmlDeviceGetNvLinkState(uintptr_t device, unsigned link, int* active) {
  if (device == 0x1e) return kNotSupported;
  if (link >= (device <= 0x1b ? 5 : 18)) return kInvalidArgument;
  *active = device <= 0x1b ? link != 2 : device == 0x1c || link < 12;
  return kSuccess;
}

int nvmlDeviceGetNvLinkRemoteDeviceType(uintptr_t device, unsigned link, int* type) {
  *type = device > 0x1b ? 2 : link == 4;
  return kSuccess;
}

// An nvmlPciInfo_t has 68 bytes, with the domain, bus and device from byte 16 on.
int nvmlDeviceGetNvLinkRemotePciInfo_v2(uintptr_t device, unsigned, char* pci) {
  if (device > 0x1b) return kNotSupported;
  const uint32_t place[] = {1, device == 0x1a ? 0x1bu : 0x1au, 0};
  std::memset(pci, 0, 68);
  std::memcpy(pci + 16, place, sizeof(place));
  return kSuccess;
}

}  // extern "C"
// NOLINTEND(readability-identifier-naming)
