#include "sccl/topo/pci.h"

#include <filesystem>
#include <fstream>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace sccl {
namespace {

using ::testing::ElementsAre;
using ::testing::FieldsAre;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAreArray;
using Kind = PciDevice::Kind;

// `nodes` is a mask. CPU n is the only one of the node numbered n.
std::string Object(std::string_view type, int index, int nodes, std::string_view inside = "") {
  return absl::StrFormat(
      R"(<object type="%1$s" os_index="%2$d" cpuset="0x%3$x" complete_cpuset="0x%3$x" )"
      R"(nodeset="0x%3$x" complete_nodeset="0x%3$x">%4$s</object>)",
      type, index, nodes, inside);
}

std::string Node(int number, std::string_view devices) {
  const int mask = 1 << number;
  return Object(
      "Group", number, mask,
      absl::StrCat(Object("NUMANode", number, mask), Object("PU", number, mask), devices));
}

std::string Pci(std::string_view bus_id, std::string_view class_and_ids,
                std::string_view inside = "") {
  return absl::StrFormat(
      R"(<object type="PCIDev" pci_busid="%s" pci_type="%s [0000:0000] 00">%s</object>)", bus_id,
      class_and_ids, inside);
}

// Two packages of two nodes.
PciDevices Server() {
  const std::string nic = Pci("0000:3b:00.0", "0207 [15b3:101b]",
                              R"(<object type="OSDev" name="ib0" osdev_type="2"/>)"
                              R"(<object type="OSDev" name="mlx5_0" osdev_type="3"/>)");
  const std::string gpu = Pci("0001:c1:00.0", "1200 [1002:74a1]");
  const std::string console = Pci("0000:02:00.0", "0300 [1a03:2000]");
  const std::string disk = Pci("0000:03:00.0", "0108 [144d:a80a]");
  const std::string machine = Object("Package", 0, 0x3, Node(0, console + disk) + Node(1, nic)) +
                              Object("Package", 1, 0xc, Node(2, "") + Node(3, gpu)) +
                              Pci("0000:01:00.1", "0200 [8086:1521]");
  return PciDevices::FromXml("<topology version=\"2.0\">" + Object("Machine", 0, 0xf, machine) +
                             "</topology>")
      .value();
}

TEST(PciDevices, ListsGpusAndNicsWithTheirPlaces) {
  const PciDevices server = Server();
  const CpuSet all = {0, 1, 2, 3};
  EXPECT_THAT(
      server.all(),
      ElementsAre(FieldsAre(Kind::kNic, "0000:01:00.1", 0x8086, 0x1521, IsEmpty(), std::nullopt,
                            all, all, IsEmpty()),
                  FieldsAre(Kind::kNic, "0000:3b:00.0", 0x15b3, 0x101b,
                            ElementsAre("ib0", "mlx5_0"), 1, CpuSet{1}, CpuSet{0, 1}, IsEmpty()),
                  FieldsAre(Kind::kGpu, "0001:c1:00.0", 0x1002, 0x74a1, IsEmpty(), 3, CpuSet{3},
                            CpuSet{2, 3}, IsEmpty())));
}

TEST(PciDevices, DistanceGrowsFromNodeToPackageToMachine) {
  const PciDevices server = Server();
  EXPECT_EQ(server.Distance("0000:3b:00.0", {1}), 0);
  EXPECT_EQ(server.Distance("0000:3b:00.0", {1, 3}), 0);
  EXPECT_EQ(server.Distance("0000:3b:00.0", {0}), 1);
  EXPECT_EQ(server.Distance("3B:00.0", {2, 3}), 2);
  EXPECT_EQ(server.Distance("0000:3b:00.0", {}), 0);
  EXPECT_EQ(server.Distance("0000:01:00.1", {2}), 0);
  EXPECT_EQ(server.Distance("0000:77:00.0", {2}), 0);
}

TEST(PciDevices, RefusesOtherText) { EXPECT_FALSE(PciDevices::FromXml("<html/>").ok()); }

TEST(PciDevices, FindsTheNetworkCardsThatSysfsLists) {
  std::vector<std::string> listed, found;
  std::error_code no_bus;
  for (const auto& entry : std::filesystem::directory_iterator("/sys/bus/pci/devices", no_bus)) {
    std::string code;
    std::ifstream(entry.path() / "class") >> code;
    if (code.starts_with("0x02") || code.starts_with("0x0c06"))
      listed.push_back(entry.path().filename());
  }
  if (listed.empty()) GTEST_SKIP() << "this host has no network card on PCI";
  for (const PciDevice& device : PciDevices::Get().all()) {
    if (device.kind == Kind::kNic) found.push_back(device.bus_id);
  }
  EXPECT_THAT(found, UnorderedElementsAreArray(listed));
}

}  // namespace
}  // namespace sccl
