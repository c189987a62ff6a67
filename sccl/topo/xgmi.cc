// xGMI links, from the topology that amdgpu's compute driver (KFD) shows in sysfs.

#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>
#include <system_error>

#include "absl/strings/str_cat.h"
#include "sccl/topo/gpu_links.h"

namespace sccl {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kXgmiType = 11;  // HSA_IOLINK_TYPE_XGMI in <linux/kfd_sysfs.h>

// Lines of a name and a number. Empty for a GPU that the process's cgroup may not use.
std::map<std::string, uint64_t> Properties(const fs::path& folder) {
  std::map<std::string, uint64_t> properties;
  std::ifstream file(folder / "properties");
  std::string name;
  for (uint64_t value = 0; file >> name >> value;) properties[name] = value;
  return properties;
}

std::vector<fs::path> Children(const fs::path& folder) {
  std::vector<fs::path> children;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    children.push_back(entry->path());
  }
  return children;
}

}  // namespace

std::vector<GpuPort> ReadXgmiLinks(const std::string& sysfs) {
  const fs::path nodes = fs::path(sysfs) / "class/kfd/kfd/topology/nodes";
  std::map<std::string, std::string> gpus;  // Bus ids by node number.
  for (const fs::path& node : Children(nodes)) {
    auto properties = Properties(node);
    if (properties["simd_count"] == 0) continue;  // A CPU.
    // A partition's number stands in for the PCI function, so the first speaks for its GPU.
    const auto place = static_cast<unsigned>(properties["location_id"]);
    gpus[node.filename()] = BusId(static_cast<unsigned>(properties["domain"]), place >> 8 & 0xff,
                                  place >> 3 & 0x1f, place & 7);
  }
  std::vector<GpuPort> ports;
  for (const auto& [node, gpu] : gpus) {
    for (const fs::path& link : Children(nodes / node / "io_links")) {
      auto properties = Properties(link);
      const auto peer = gpus.find(absl::StrCat(properties["node_to"]));
      if (properties["type"] != kXgmiType || peer == gpus.end()) continue;
      ports.push_back(
          {GpuLink::Kind::kXgmi, gpu, peer->second, properties["max_bandwidth"] * 1'000'000});
    }
  }
  return ports;
}

}  // namespace sccl
