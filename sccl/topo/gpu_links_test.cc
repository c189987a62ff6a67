#include "sccl/topo/gpu_links.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>

#include "absl/strings/str_format.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sccl {
namespace {

using ::testing::IsEmpty;
using ::testing::SizeIs;
using Kind = GpuLink::Kind;

constexpr char kFakeNvml[] = "sccl/topo/libnvidia-ml.so.1";

// The GPUs that fake_nvml.cc describes.
std::vector<PciDevice> SixGpus() {
  std::ifstream file("sccl/topo/testdata/six_gpus.xml");
  const PciDevices host = PciDevices::FromXml({std::istreambuf_iterator<char>(file), {}}).value();
  return {host.all().begin(), host.all().end()};
}

void ExpectBothWays(const PciDevice& a, const PciDevice& b, std::span<const GpuPort> ports,
                    const GpuLink& link) {
  EXPECT_EQ(LinkBetween(a, b, ports), link) << a.bus_id << " to " << b.bus_id;
  EXPECT_EQ(LinkBetween(b, a, ports), link) << b.bus_id << " to " << a.bus_id;
}

TEST(GpuLinks, PcieDistanceGrowsFromSwitchToSystem) {
  const std::vector<PciDevice> gpus = SixGpus();
  ExpectBothWays(gpus[0], gpus[1], {}, {Kind::kPcieSwitch});
  ExpectBothWays(gpus[0], gpus[2], {}, {Kind::kHostBridge});
  ExpectBothWays(gpus[0], gpus[3], {}, {Kind::kPackage});
  ExpectBothWays(gpus[0], gpus[4], {}, {Kind::kSystem});
}

TEST(GpuLinks, CountsActiveNvLinksToGpusAndSwitches) {
  const std::vector<PciDevice> gpus = SixGpus();
  // The fake answers only while it has one user, so the second read shows that the first let go.
  for (int read = 0; read < 2; ++read) {
    const std::vector<GpuPort> ports = ReadNvLinks(gpus, kFakeNvml);
    EXPECT_THAT(ports, SizeIs(3 + 3 + 18 + 12));
    ExpectBothWays(gpus[0], gpus[1], ports, {Kind::kNvLink, 3});
    ExpectBothWays(gpus[2], gpus[3], ports, {Kind::kNvSwitch, 12});
    ExpectBothWays(gpus[1], gpus[2], ports, {Kind::kHostBridge});
    ExpectBothWays(gpus[4], gpus[5], ports, {Kind::kHostBridge});
  }
}

TEST(GpuLinks, NoDriverMeansNoLinks) {
  EXPECT_THAT(ReadNvLinks(SixGpus(), "./absent.so"), IsEmpty());
  EXPECT_THAT(ReadNvLinks(SixGpus(), "libm.so.6"), IsEmpty());
  setenv("FAKE_NVML_NO_DRIVER", "1", 1);
  EXPECT_THAT(ReadNvLinks(SixGpus(), kFakeNvml), IsEmpty());
  unsetenv("FAKE_NVML_NO_DRIVER");
  EXPECT_THAT(ReadXgmiLinks(testing::TempDir() + "absent"), IsEmpty());
}

// Files as the kernel's kfd_topology.c prints them.
class FakeSysfs {
 public:
  const std::string& root() const { return root_; }

  void Write(const std::string& node_path, const std::string& text) const {
    const std::string folder = root_ + "/class/kfd/kfd/topology/nodes/" + node_path;
    std::filesystem::create_directories(folder);
    std::ofstream(folder + "/properties") << text;
  }

  void Node(int number, int simds, int location) const {
    Write(std::to_string(number),
          absl::StrFormat("cpu_cores_count 0\nsimd_count %d\nhive_id 18446744073709551557\n"
                          "location_id %d\ndomain 1\ndrm_render_minor 128\n",
                          simds, location));
  }

  void Join(int a, int b, int type, int megabytes_per_second) {
    for (const auto& [from, to] : {std::pair(a, b), std::pair(b, a)}) {
      Write(absl::StrFormat("%d/io_links/%d", from, links_++),
            absl::StrFormat("type %d\nversion_major 0\nnode_from %d\nnode_to %d\nweight 15\n"
                            "min_bandwidth 0\nmax_bandwidth %d\nflags 1\n",
                            type, from, to, megabytes_per_second));
    }
  }

 private:
  std::string root_ = testing::TempDir() + "sys";
  int links_ = 0;
};

TEST(GpuLinks, FindsXgmiBetweenGpusOnly) {
  constexpr int kPcie = 2, kXgmi = 11;
  FakeSysfs sysfs;
  sysfs.Node(0, 0, 0);  // A CPU.
  sysfs.Node(1, 440, 0x1a00);
  sysfs.Node(2, 440, 0x1a01);  // A second partition of the same GPU.
  sysfs.Node(3, 440, 0x1c00);
  sysfs.Node(10, 440, 0x1e00);
  sysfs.Write("11", "");  // Not this cgroup's.
  sysfs.Write("12", "simd_count many\n");
  sysfs.Join(0, 1, kXgmi, 36000);
  sysfs.Join(1, 2, kXgmi, 900000);
  sysfs.Join(1, 3, kPcie, 32000);
  sysfs.Join(1, 10, kXgmi, 200000);
  sysfs.Join(3, 10, kXgmi, 0);
  sysfs.Join(1, 11, kXgmi, 50000);

  const std::vector<PciDevice> gpus = SixGpus();
  const std::vector<GpuPort> ports = ReadXgmiLinks(sysfs.root());
  EXPECT_THAT(ports, SizeIs(6));
  ExpectBothWays(gpus[0], gpus[4], ports, {Kind::kXgmi, 0, 200'000'000'000});
  ExpectBothWays(gpus[2], gpus[4], ports, {Kind::kXgmi});
  ExpectBothWays(gpus[0], gpus[2], ports, {Kind::kHostBridge});
}

}  // namespace
}  // namespace sccl
